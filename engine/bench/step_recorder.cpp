#include "engine/bench/step_recorder.h"

#include <utility>

namespace ternd::bench {

void StepRecorder::submit(const StepPlan& plan) {
  current_ = {.segments = static_cast<int>(plan.segments.size())};
  for (const Segment& segment : plan.segments) {
    current_.tokens += static_cast<int>(segment.tokens.size());
    current_.context_tokens += segment.first + std::ssize(segment.tokens);
  }
  runner_->submit(plan);
}

std::span<const SampledToken> StepRecorder::collect() {
  const std::span<const SampledToken> results = runner_->collect();
  const std::lock_guard lock(mutex_);
  current_.end = Clock::now();
  steps_.push_back(current_);
  return results;
}

std::vector<Step> StepRecorder::take_steps() {
  const std::lock_guard lock(mutex_);
  return std::exchange(steps_, {});
}

}  // namespace ternd::bench
