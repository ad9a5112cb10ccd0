#include "engine/commands/bench/benchmark.h"

#include <algorithm>

#include "engine/base/message.h"
#include "kernels/check.h"

namespace ternd::bench {
namespace {

double seconds_between(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

void wait_for_finish(Generation& generation) {
  while (!generation.wait().finish) {
  }
}

int64_t pages_needed(const Workload& workload, const RunnerLimits& limits) {
  return workload.pages(limits.state_pages, limits.lead_pages + limits.tail_pages,
                        {limits.window_tokens, limits.window_pages}, limits.step_tokens);
}

void check_fits(const Workload& workload, const RunnerLimits& limits) {
  TERND_CHECK(workload.tokens > 0 && workload.streams > 0 && workload.depth % kPageTokens == 0);
  if (workload.context() > limits.context) {
    fail("the benchmark needs a context of {} tokens, and the model has {}", workload.context(),
         limits.context);
  }
  if (const int64_t pages = pages_needed(workload, limits); pages > limits.pages) {
    throw SettingError(
        fmt::format("{} streams of {} tokens need {} pages of cache, and there are {}",
                    workload.streams, workload.context(), pages, limits.pages) +
        "; lower " + setting::kSlots + " or " + setting::kBenchDepth);
  }
}

// Shrinks the pool to what the workloads need, since in a larger one the pages that earlier runs
// left cached would pile up in resident memory. The margin is what admission keeps free, and room
// for a prompt's snapshots beside the snapshot of its prefix.
RunnerLimits narrowed(RunnerLimits limits, std::span<const Workload> workloads) {
  int64_t pages = 0;
  int context = 0;
  for (const Workload& workload : workloads) {
    const int margin = workload.streams * (1 + limits.window_pages) + 2 * limits.state_pages;
    pages = std::max(pages, pages_needed(workload, limits) + margin);
    context = std::max(context, workload.context());
  }
  limits.pages = static_cast<int>(std::min<int64_t>(limits.pages, pages));
  limits.context = context;
  limits.host_pages = 0;
  return limits;
}

}  // namespace

Benchmark::Benchmark(std::unique_ptr<Runner> runner, std::span<const Workload> workloads) {
  EngineOptions options;
  for (const Workload& workload : workloads) {
    check_fits(workload, runner->limits());
    options.slots = std::max(options.slots, workload.streams);
    // The streams are read one after another, and none may pause for that.
    options.unread_tokens = std::max(options.unread_tokens, workload.context());
  }
  const RunnerLimits limits = narrowed(runner->limits(), workloads);
  auto recorder = std::make_unique<StepRecorder>(std::move(runner), limits);
  recorder_ = recorder.get();
  engine_.emplace(std::move(recorder), options);
}

std::vector<Sample> Benchmark::measure(const Workload& workload, int repetitions) {
  std::vector<Sample> samples;
  for (int run = 0; run <= repetitions; ++run) {
    const Sample sample = workload.phase == Phase::kPrefill ? prefill(workload) : decode(workload);
    if (run > 0) samples.push_back(sample);
  }
  return samples;
}

// Timing the operations changes a GPU's graphs, so the warm-up run is needed to rebuild them.
Profile Benchmark::profile(const Workload& workload, const std::vector<Backend*>& backends) {
  recorder_->profile(backends);
  const Sample sample = measure(workload, 1).front();
  recorder_->profile({});
  return make_profile(sample.operations, sample.steps, sample.seconds);
}

Sample Benchmark::prefill(const Workload& workload) {
  GenerationRequest request{.prompt = cached_prefix(0, workload.depth), .max_tokens = 1};
  append_random_tokens(request.prompt, workload.tokens, random_);
  recorder_->take_steps();

  const Clock::time_point start = Clock::now();
  Generation generation = engine_->submit(std::move(request));
  wait_for_finish(generation);
  Sample sample{.seconds = seconds_between(start, Clock::now())};
  for (const Step& step : recorder_->take_steps()) {
    ++sample.steps;
    sample.tokens += step.tokens;
    sample.context_tokens += step.context_tokens;
    std::ranges::copy(step.operations, std::back_inserter(sample.operations));
  }
  return sample;
}

Sample Benchmark::decode(const Workload& workload) {
  std::vector<GenerationRequest> requests;
  for (int stream = 0; stream < workload.streams; ++stream) {
    requests.push_back(
        {.prompt = cached_prefix(stream, workload.depth), .max_tokens = workload.tokens + 1});
    append_random_tokens(requests.back().prompt, 1, random_);
  }
  recorder_->take_steps();

  std::vector<Generation> generations;
  {
    const auto start_together = recorder_->hold();
    for (auto& request : requests) generations.push_back(engine_->submit(std::move(request)));
  }
  for (Generation& generation : generations) wait_for_finish(generation);
  Sample sample = full_decode_steps(recorder_->take_steps(), workload.streams);
  if (sample.steps == 0) {
    fail("{} streams never decoded in one step; ask for more tokens or fewer streams",
         workload.streams);
  }
  return sample;
}

// A stream's prefix is the same in every run, so it is computed once. It differs from the other
// streams', since pages that they shared would be read from the processor's cache.
std::vector<Token> Benchmark::cached_prefix(int stream, int depth) {
  if (depth == 0) return {};
  std::mt19937 random(stream);
  std::vector<Token> tokens;
  append_random_tokens(tokens, depth + 1, random);
  Generation generation = engine_->submit({.prompt = tokens, .max_tokens = 1});
  wait_for_finish(generation);
  tokens.pop_back();
  return tokens;
}

void Benchmark::append_random_tokens(std::vector<Token>& tokens, int count,
                                     std::mt19937& random) const {
  const int vocabulary = engine_->limits().vocabulary;
  for (int i = 0; i < count; ++i) tokens.push_back(static_cast<Token>(random() % vocabulary));
}

Sample full_decode_steps(std::span<const Step> steps, int streams) {
  Sample sample;
  for (size_t i = 1; i < steps.size(); ++i) {
    if (steps[i].segments != streams || steps[i].tokens != streams) continue;
    ++sample.steps;
    sample.tokens += streams;
    sample.context_tokens += steps[i].context_tokens;
    sample.seconds += seconds_between(steps[i - 1].end, steps[i].end);
    std::ranges::copy(steps[i].operations, std::back_inserter(sample.operations));
  }
  return sample;
}

}  // namespace ternd::bench
