#pragma once

#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/scheduler/step_sizer.h"
#include "engine/sequence/sequence.h"

namespace ternd {

// Spreads the copies to and from the lower tiers over steps, so that none runs long. A running
// sequence skips steps until its pages are in place.
class TransferLimiter {
 public:
  TransferLimiter(const RunnerLimits& limits, Cache& cache, StepSizer& sizer)
      : transfer_seconds_(limits.host_copy_seconds), cache_(cache), sizer_(sizer) {}

  // Issues the coming step's copies, and returns the sequences that can be in it, in their order.
  std::span<Sequence* const> issue_for_step(std::span<Sequence* const> running);

  // The time that the issued transfers will take.
  double seconds() const { return issued_ * transfer_seconds_; }

  // Whether no transfer is left waiting, and the issued ones are too few to affect the step's time.
  bool is_slight() const;

  // Whether the issued transfers include some of the disk tier's. They are then run and timed
  // apart from the step, since their speed is not known beforehand.
  bool has_slot_copies() const { return !cache_.copies().slot_copies().empty(); }
  void observe(double seconds);
  bool were_timed_apart() const { return were_timed_apart_; }

  // For weighing a read against computing, so one stalled step hardly changes it.
  double usual_seconds() const { return usual_seconds_; }

  void take_copies(std::vector<PageCopy>& copies);

 private:
  int transfers_left(double seconds) const;
  bool issue(const Sequence& sequence, double seconds);

  double transfer_seconds_;  // for one page; it errs on the slow side
  double usual_seconds_ = transfer_seconds_;
  Cache& cache_;
  StepSizer& sizer_;
  int issued_ = 0;
  bool is_behind_ = false;
  bool were_timed_apart_ = false;
  std::vector<Sequence*> ready_;
  std::vector<Sequence*> by_priority_;  // scratch
};

}  // namespace ternd
