#include "engine/scheduler/picture_lanes.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/interface/scheduling_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

// A span this near is encoded first, so that the text before it can share a step with its rows.
constexpr int kNearSpanTokens = kPageTokens;

}  // namespace

PictureLanes::PictureLanes(const RunnerLimits& limits, int slots, PictureEncoder* encoder,
                           std::function<void()> wake, SequenceLists& lists)
    : slots_(slots),
      encoder_(encoder),
      wake_(std::move(wake)),
      lists_(lists),
      kept_(kKeptPictureBytes, limits.joins_media) {}

void PictureLanes::poll() {
  for (Sequence* holder : holders_) {
    const bool awaits_pixels =
        holder->placement.status == Status::kAwaitingInput && holder->lease.loading_to == 0;
    if (awaits_pixels && holder->picture.job->is_ready()) lists_.move(*holder, Status::kQueued);
  }
}

bool PictureLanes::serve() {
  if (encoder_ == nullptr) return false;
  const int64_t changes = lists_.changes();
  candidates_.clear();
  for (Sequence* sequence : lists_.running()) {
    if (lacks_rows(*sequence)) candidates_.push_back(sequence);
  }
  if (std::exchange(has_freed_, false)) {
    const std::span<Sequence* const> waiting = lists_.awaiting_lane();
    candidates_.insert(candidates_.end(), waiting.begin(), waiting.end());
  }
  std::ranges::sort(candidates_, [](auto* a, auto* b) { return is_served_before(*a, *b); });
  for (Sequence* sequence : candidates_) {
    if (!sequence->lease.empty()) provide(*sequence);
  }
  for (Sequence* sequence : candidates_) {
    if (sequence->lease.empty() && lists_.holders_awaiting_lane(tenant_of(*sequence)) < slots_) {
      lists_.move(*sequence, Status::kQueued);
    }
  }
  return lists_.changes() != changes;
}

void PictureLanes::keep_rows(Sequence& sequence) {
  PictureState& picture = sequence.picture;
  picture.rows = std::make_shared<EncodedRows>();
  picture.rows->values = std::exchange(picture.job, nullptr)->take_rows();
  picture.rows->width = picture.rows->values.size() / picture.span->rows;
  kept_.add(sequence.scope(), *picture.span, picture.rows, sequence.lease.account,
            sequence.owner().weight);
}

// Rows that were found are looked up again for each step, so that only lanes can hold any.
void PictureLanes::note_progress(Sequence& sequence) {
  PictureState& picture = sequence.picture;
  if (picture.span == nullptr) return;
  if (sequence.computed() >= picture.span->end()) return release(sequence);
  if (!picture.has_lane) picture.rows = nullptr;
}

void PictureLanes::release(Sequence& sequence) {
  if (sequence.picture.has_lane) {
    std::erase(holders_, &sequence);
    has_freed_ = true;
  }
  sequence.picture = {};
}

bool PictureLanes::audit() const {
  const auto holds = [](const Sequence* holder) {
    const PictureState& picture = holder->picture;
    const Status status = holder->placement.status;
    return picture.has_lane && (picture.job == nullptr) != (picture.rows == nullptr) &&
           status != Status::kAwaitingLane && status != Status::kGone;
  };
  // Nobody may wait for a lane that no event will offer.
  const bool is_lost = holders_.empty() && !has_freed_ && !lists_.awaiting_lane().empty();
  return std::ranges::all_of(holders_, holds) && !is_lost;
}

// A pause may have set the sequence back, or others may have computed the span meanwhile.
bool PictureLanes::lacks_rows(Sequence& sequence) {
  PictureState& picture = sequence.picture;
  const MediaSpan* span = sequence.next_span();
  if (picture.span != span) {
    release(sequence);
    picture.span = span;
  }
  if (picture.job) return !picture.job->is_ready();
  if (span == nullptr || picture.has_lane || picture.layers > 0) return false;
  picture.rows = nullptr;
  return span->first - sequence.computed() < kNearSpanTokens;
}

void PictureLanes::provide(Sequence& sequence) {
  PictureState& picture = sequence.picture;
  if (!picture.job && !find_rows(sequence) && may_take_lane(sequence)) {
    picture.job = encoder_->start(*picture.span, wake_);
    TERND_CHECK(picture.job != nullptr);
    picture.has_lane = true;
    holders_.push_back(&sequence);
  }
  const Status status = sequence.placement.status;
  if (!picture.job && !picture.rows) {
    if (status == Status::kRunning) lists_.move(sequence, Status::kAwaitingLane);
  } else if (picture.job && !picture.job->is_ready()) {
    lists_.move(sequence, Status::kAwaitingInput);
  } else if (status != Status::kRunning) {
    lists_.move(sequence, Status::kQueued);
    sequence.placement.has_awaited_input = true;
  }
}

bool PictureLanes::find_rows(Sequence& sequence) {
  if (!sequence.reuses_cache()) return false;
  PictureState& picture = sequence.picture;
  const int first_row = std::max(0, sequence.computed() - picture.span->first);
  picture.rows = kept_.find(sequence.scope(), *picture.span, first_row);
  if (picture.rows && !std::exchange(picture.was_found, true)) ++cached_spans_;
  return picture.rows != nullptr;
}

// An end user has one lane at most. Among several tenants, the last is for one that has none.
bool PictureLanes::may_take_lane(const Sequence& sequence) const {
  const auto free = encoder_->lanes() - std::ssize(holders_);
  const bool is_last = free == 1 && lists_.root().children.size() > 1;
  return free > 0 && std::ranges::none_of(holders_, [&](const Sequence* holder) {
           return holder->placement.user == sequence.placement.user ||
                  (is_last && &tenant_of(*holder) == &tenant_of(sequence));
         });
}

}  // namespace ternd
