#include "engine/scheduler/transfer_limiter.h"

#include <algorithm>

#include "engine/scheduler/pause_policy.h"

namespace ternd {
namespace {

constexpr double kMostTransfers = 1e9;

// As against one that has yet to get its pages back.
bool is_streaming(const Sequence& sequence) {
  return sequence.is_decoding() && sequence.placement.charged > sequence.placement.charged_at_start;
}

bool gets_copies_before(const Sequence* a, const Sequence* b) {
  if (is_streaming(*a) != is_streaming(*b)) return is_streaming(*a);
  return policy::is_admitted_before(*a, *b);
}

}  // namespace

std::span<Sequence* const> TransferLimiter::deal(std::span<Sequence* const> running) {
  issued_ = 0;
  is_behind_ = false;
  if (cache_.waiting_transfers() == 0) return running;

  const double seconds = sizer_.copy_seconds(running);
  in_turn_.assign(running.begin(), running.end());
  std::sort(in_turn_.begin(), in_turn_.end(), gets_copies_before);
  ready_.clear();
  for (Sequence* sequence : in_turn_) {
    if (issue(*sequence, is_streaming(*sequence) ? kCopySecondsBesideStreams : seconds)) {
      ready_.push_back(sequence);
    } else {
      ++sequence->placement.started_at_step;  // its turn has not begun
    }
  }
  const int waiting = cache_.waiting_transfers();
  cache_.issue_oldest_copies(transfers_left(seconds));
  issued_ += waiting - cache_.waiting_transfers();
  is_behind_ = cache_.waiting_transfers() > 0;

  // Prompts alone would be given a long step.
  const auto is_decoding = [](const Sequence* sequence) { return sequence->is_decoding(); };
  if (std::any_of(running.begin(), running.end(), is_decoding) &&
      std::none_of(ready_.begin(), ready_.end(), is_decoding)) {
    ready_.clear();
  }
  std::sort(ready_.begin(), ready_.end(), ArrivalOrder{});
  return ready_;
}

bool TransferLimiter::is_slight() const { return !is_behind_ && seconds() <= kSlightCopySeconds; }

// Drafts may have taken pages since, but only if nothing was left waiting.
void TransferLimiter::take_copies(std::vector<PageCopy>& copies) {
  if (is_behind_) {
    cache_.take_issued_copies(copies);
  } else {
    cache_.take_copies(copies);
  }
}

// Any step may have one.
int TransferLimiter::transfers_left(double seconds) const {
  const bool is_ample = seconds >= kMostTransfers * transfer_seconds_;
  const double transfers = is_ample ? kMostTransfers : std::max(1.0, seconds / transfer_seconds_);
  return static_cast<int>(transfers) - issued_;
}

bool TransferLimiter::issue(const Sequence& sequence, double seconds) {
  const int allowed = transfers_left(seconds);
  int left = allowed;
  const bool is_ready = cache_.issue_copies(sequence.lease, left);
  issued_ += allowed - left;
  return is_ready;
}

}  // namespace ternd
