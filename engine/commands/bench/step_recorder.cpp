#include "engine/commands/bench/step_recorder.h"

#include <utility>

namespace ternd::bench {

void StepRecorder::submit(const StepPlan& plan) {
  current_ = {.segments = static_cast<int>(plan.segments.size())};
  for (const Segment& segment : plan.segments) {
    current_.tokens += static_cast<int>(segment.tokens.size());
    current_.context_tokens += segment.first + std::ssize(segment.tokens);
  }
  {
    const std::lock_guard lock(profile_mutex_);
    profiled_ = to_profile_;
  }
  for (Backend* backend : profiled_) backend->set_profile(&current_.operations);
  runner_->submit(plan);
}

std::span<const SampledToken> StepRecorder::collect() {
  const std::span<const SampledToken> results = runner_->collect();
  for (Backend* backend : profiled_) backend->set_profile(nullptr);
  const std::lock_guard lock(mutex_);
  current_.end = Clock::now();
  steps_.push_back(std::move(current_));
  return results;
}

void StepRecorder::profile(std::vector<Backend*> backends) {
  const std::lock_guard lock(profile_mutex_);
  to_profile_ = std::move(backends);
}

std::vector<Step> StepRecorder::take_steps() {
  const std::lock_guard lock(mutex_);
  return std::exchange(steps_, {});
}

}  // namespace ternd::bench
