#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/gpu/program.h"
#include "kernels/operation.h"

namespace ternd::gpu {

// Gives each launch of a step a clock, and turns their readings into the times of operations.
// The device reads the time itself, so the step runs as it otherwise would, replayed as one.
class LaunchTimer {
 public:
  // Any further launches of one step go untimed.
  static constexpr size_t kMostLaunches = 1 << 14;

  // `clocks` are wherever the back end's launches want them.
  explicit LaunchTimer(LaunchClock* clocks) : clocks_(clocks) {}

  void begin_operation(const Operation& operation) { operations_.push_back({operation}); }

  LaunchClock* next_clock() {
    if (operations_.empty() || launches_ == kMostLaunches) return nullptr;
    ++operations_.back().launches;
    return clocks_ + launches_++;
  }

  // The clocks that the step has used.
  std::span<const LaunchClock> clocks() const { return {clocks_, launches_}; }

  // Ends the step. Time in which two launches overlap counts for the earlier.
  void report(std::span<const LaunchClock> readings, std::vector<OperationTime>& profile) {
    constexpr double kSecondsPerTick = 1e-9;
    auto reading = readings.begin();
    LaunchClock::Ticks now = readings.empty() ? 0 : readings.front().start;
    const auto advance_to = [&](LaunchClock::Ticks time) {
      const LaunchClock::Ticks elapsed = std::max(time, now) - now;
      now += elapsed;
      return static_cast<double>(elapsed) * kSecondsPerTick;
    };
    for (OperationTime& operation : operations_) {
      for (int launch = 0; launch < operation.launches; ++launch, ++reading) {
        operation.idle_seconds += advance_to(reading->start);
        operation.seconds += advance_to(reading->end);
      }
      if (operation.launches > 0) profile.push_back(operation);
    }
    operations_.clear();
    launches_ = 0;
  }

 private:
  LaunchClock* clocks_;
  size_t launches_ = 0;
  std::vector<OperationTime> operations_;
};

}  // namespace ternd::gpu
