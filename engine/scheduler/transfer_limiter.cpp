#include "engine/scheduler/transfer_limiter.h"

#include <algorithm>
#include <cmath>

#include "engine/interface/scheduling_constants.h"
#include "engine/sequence/fair_share.h"

namespace ternd {
namespace {

constexpr double kMostTransfers = 1e9;
constexpr double kTransferMemory = 0.7;  // the weight of a slower past in the time of a transfer

// A resumed sequence is not streaming until it has got its pages back and been in a step.
bool is_streaming(const Sequence& sequence) {
  return sequence.is_decoding() && sequence.placement.charged > sequence.placement.charged_at_start;
}

bool gets_copies_before(const Sequence* a, const Sequence* b) {
  if (is_streaming(*a) != is_streaming(*b)) return is_streaming(*a);
  return is_served_before(*a, *b);
}

}  // namespace

std::span<Sequence* const> TransferLimiter::issue_for_step(std::span<Sequence* const> running) {
  issued_ = 0;
  is_behind_ = were_timed_apart_ = false;
  if (cache_.waiting_transfers() == 0) return running;

  const double seconds = sizer_.copy_seconds(running);
  by_priority_.assign(running.begin(), running.end());
  std::ranges::sort(by_priority_, gets_copies_before);
  ready_.clear();
  for (Sequence* sequence : by_priority_) {
    if (issue(*sequence, is_streaming(*sequence) ? kCopySecondsBesideStreams : seconds)) {
      ready_.push_back(sequence);
    } else {
      ++sequence->placement.started_at_step;  // a skipped step does not count towards its turn
    }
  }
  const int allowed = transfers_left(seconds);
  int left = allowed;
  cache_.copies().issue_oldest(left);
  issued_ += allowed - left;
  is_behind_ = cache_.waiting_transfers() > 0;

  // If every stream must skip this step, prompts skip it too, since alone they would make it long.
  if (std::ranges::any_of(running, &Sequence::is_decoding) &&
      std::ranges::none_of(ready_, &Sequence::is_decoding)) {
    ready_.clear();
  }
  std::ranges::sort(ready_, ArrivalOrder{});
  return ready_;
}

bool TransferLimiter::is_slight() const { return !is_behind_ && seconds() <= kSlightCopySeconds; }

void TransferLimiter::observe(double seconds) {
  const double measured = seconds / issued_;
  transfer_seconds_ = std::max(measured, std::lerp(measured, transfer_seconds_, kTransferMemory));
  usual_seconds_ = std::min(measured, usual_seconds_ / kTransferMemory);
  were_timed_apart_ = true;
}

// Pages for drafts may have caused further copies, but a step that is behind has no drafts.
void TransferLimiter::take_copies(std::vector<PageCopy>& copies) {
  if (is_behind_) {
    cache_.copies().take_issued(copies);
  } else {
    cache_.copies().take_all(copies);
  }
}

// A step may always have one transfer, however long that takes.
int TransferLimiter::transfers_left(double seconds) const {
  const bool is_ample = seconds >= kMostTransfers * transfer_seconds_;
  const double transfers = is_ample ? kMostTransfers : std::max(1.0, seconds / transfer_seconds_);
  return static_cast<int>(transfers) - issued_;
}

bool TransferLimiter::issue(const Sequence& sequence, double seconds) {
  const int allowed = transfers_left(seconds);
  int left = allowed;
  // Full pages never change, so the sequence need not wait for copies that only read them.
  const auto issue_for = [&](std::span<const PageId> pages, int full = 0) {
    return cache_.copies().issue_for_reading(pages.first(full), left) &&
           cache_.copies().issue_for(pages.subspan(full), left);
  };
  const Lease& lease = sequence.lease;
  const RunnerLimits& limits = cache_.limits();
  const int full_blocks = lease.computed / kPageTokens - lease.first_window_page;
  const bool is_ready = issue_for(lease.state) && issue_for(lease.tail) &&
                        issue_for(lease.pages, full_pages(limits, lease.computed)) &&
                        issue_for(lease.window, full_blocks * limits.window_pages);
  issued_ += allowed - left;
  return is_ready;
}

}  // namespace ternd
