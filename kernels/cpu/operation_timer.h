#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "kernels/operation.h"

namespace ternd::cpu {

// Backend::set_profile, for operations that are done when they return. Each counts as one launch.
class OperationTimer {
  using Clock = std::chrono::steady_clock;

 public:
  // Ends an operation's time.
  class Scope {
   public:
    explicit Scope(OperationTimer& timer) : timer_(timer) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() {
      if (timer_.profile_ != nullptr) timer_.profile_->back().seconds = timer_.lap();
    }

   private:
    OperationTimer& timer_;
  };

  void set_profile(std::vector<OperationTime>* profile) { profile_ = profile; }

  // `describe` gives the Operation, and is called only for a profile.
  template <typename Describe>
  [[nodiscard]] Scope time(const Describe& describe) {
    if (profile_ != nullptr) profile_->push_back({describe(), 1, 0, lap()});
    return Scope(*this);
  }

  void end_step() { lap_start_.reset(); }

 private:
  double lap() {
    const Clock::time_point now = Clock::now();
    const std::chrono::duration<double> elapsed = now - lap_start_.value_or(now);
    lap_start_ = now;
    return elapsed.count();
  }

  std::vector<OperationTime>* profile_ = nullptr;
  std::optional<Clock::time_point> lap_start_;
};

}  // namespace ternd::cpu
