#pragma once

#include <algorithm>

#include "engine/interface/scheduling_constants.h"

namespace ternd {

// Drafts seldom pay in a busy batch, and finding that out takes time. This keeps a budget for such
// attempts, in plain steps. Each step adds kWastedTimeShare, and whatever its drafts gained or
// lost. When the budget runs out, there are no drafts until it has grown enough for another
// attempt.
class WasteLimiter {
 public:
  // Returns whether the step may have drafts.
  bool begin_step() {
    budget_ = std::min(kLargestBudget, budget_ + kWastedTimeShare);
    is_saving_ = budget_ < (is_saving_ ? kAttemptBudget : 0);
    return !is_saving_;
  }

  // How long the drafter may spend on catching up. The rest of the budget is left for drafts.
  double catch_up_steps() const { return budget_ / 2; }

  // Takes a step's tokens for each sequence, less its time in plain steps.
  void record(double gain) { budget_ += gain; }

 private:
  static constexpr double kAttemptBudget = 0.7;
  static constexpr double kLargestBudget = 16;

  double budget_ = kAttemptBudget;
  bool is_saving_ = false;
};

}  // namespace ternd
