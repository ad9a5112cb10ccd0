#pragma once

// engine/commands/bench measures speed: workloads of random tokens on a real Engine, synthetic
// models in the shapes of real ones, and the time of each operation in a step.

#include <cstdint>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "engine/commands/bench/profile.h"
#include "engine/commands/bench/step_recorder.h"
#include "engine/engine.h"
#include "engine/model/state_plan.h"

namespace ternd::bench {

enum class Phase { kPrefill, kDecode };

struct Workload {
  Phase phase = Phase::kDecode;
  int tokens = 0;   // the prompt's length, or how many each stream generates
  int streams = 1;  // always 1 for prefill
  int depth = 0;    // tokens that each stream has in the cache beforehand; whole pages

  // The most tokens that a sequence reaches, with the token that starts it and the last one drawn.
  int context() const { return depth + tokens + 2; }

  // A stream with a recurrent state also holds a snapshot of it. `precise_pages` are its lead and
  // tail pages. One with a window also holds the window of its cached prefix.
  int64_t pages(int state_pages, int precise_pages, const WindowPlan& window,
                int step_tokens) const {
    return streams * (divide_up(context(), kPageTokens) + 2 * state_pages + precise_pages +
                      window.most_pages(context(), window.tokens + step_tokens));
  }
};

// What one run timed.
struct Sample {
  int steps = 0;
  int64_t tokens = 0;
  int64_t context_tokens = 0;  // summed over steps and streams
  double seconds = 0;
  std::vector<OperationTime> operations;  // if it was profiled
};

// Times workloads of random tokens on an Engine of its own, scheduling and sampling included.
class Benchmark {
 public:
  // Throws an Error if one of the workloads does not fit the runner's context or cache. It uses no
  // more of the cache than they need.
  Benchmark(std::unique_ptr<Runner> runner, std::span<const Workload> workloads);

  // Runs one of those workloads once to warm up, and then `repetitions` times.
  std::vector<Sample> measure(const Workload& workload, int repetitions);

  // Runs it again, with each operation of the runner's back ends timed.
  Profile profile(const Workload& workload, const std::vector<Backend*>& backends);

 private:
  Sample prefill(const Workload& workload);
  Sample decode(const Workload& workload);
  std::vector<Token> cached_prefix(int stream, int depth);
  void append_random_tokens(std::vector<Token>& tokens, int count, std::mt19937& random) const;

  StepRecorder* recorder_ = nullptr;  // the engine owns it
  std::optional<Engine> engine_;
  std::mt19937 random_;
};

// The steps in which each of `streams` sequences computed one token. A step's time runs from the
// end of the one before, so it includes the engine's own work, and the first step never counts.
Sample full_decode_steps(std::span<const Step> steps, int streams);

}  // namespace ternd::bench
