#pragma once

#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/scheduler/step_sizer.h"
#include "engine/sequence/sequence.h"

namespace ternd {

// This much is within the margins that steps and drafts leave, and passes for noise.
inline constexpr double kSlightCopySeconds = 0.005;

// Spreads the copies to and from RAM over steps, so that none runs long. A running sequence sits
// out until its pages are in place.
class TransferLimiter {
 public:
  TransferLimiter(const RunnerLimits& limits, Cache& cache, StepSizer& sizer)
      : transfer_seconds_(limits.host_copy_seconds), cache_(cache), sizer_(sizer) {}

  // Issues the coming step's copies, and returns the sequences that can be in it, in their order.
  std::span<Sequence* const> deal(std::span<Sequence* const> running);

  // Of the transfers that were issued.
  double seconds() const { return issued_ * transfer_seconds_; }

  // Whether they were all that waited, and too few to matter to the time of the step.
  bool is_slight() const;

  void take_copies(std::vector<PageCopy>& copies);

 private:
  int transfers_left(double seconds) const;
  bool issue(const Sequence& sequence, double seconds);

  double transfer_seconds_;
  Cache& cache_;
  StepSizer& sizer_;
  int issued_ = 0;
  bool is_behind_ = false;
  std::vector<Sequence*> ready_;
  std::vector<Sequence*> in_turn_;  // scratch
};

}  // namespace ternd
