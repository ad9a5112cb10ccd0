#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/interface/runner.h"
#include "kernels/operation.h"

namespace ternd::bench {

using Clock = std::chrono::steady_clock;

struct Step {
  int segments = 0;
  int tokens = 0;
  int64_t context_tokens = 0;  // summed over the segments, their own tokens included
  Clock::time_point end;
  std::vector<OperationTime> operations;  // if it was profiled
};

// Passes steps on to a Runner and notes what they held, so that a figure rests on the work that
// was done and not on the work that was asked for.
class StepRecorder : public Runner {
 public:
  // `limits` are the runner's own, or narrower.
  StepRecorder(std::unique_ptr<Runner> runner, const RunnerLimits& limits)
      : runner_(std::move(runner)), limits_(limits) {}

  const RunnerLimits& limits() const override { return limits_; }
  void submit(const StepPlan& plan) override;
  std::span<const SampledToken> collect() override;

  // No step ends while the lock is held.
  std::unique_lock<std::mutex> hold() { return std::unique_lock(mutex_); }

  // From the next step on, these of the runner's back ends time their operations.
  void profile(std::vector<Backend*> backends);

  // The steps that have ended since the last call.
  std::vector<Step> take_steps();

 private:
  std::unique_ptr<Runner> runner_;
  RunnerLimits limits_;
  Step current_;
  std::mutex mutex_;
  std::vector<Step> steps_;
  std::mutex profile_mutex_;
  std::vector<Backend*> to_profile_;
  std::vector<Backend*> profiled_;  // in the current step
};

}  // namespace ternd::bench
