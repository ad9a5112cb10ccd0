#include "engine/scheduler/pause_policy.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "engine/interface/scheduling_constants.h"
#include "kernels/check.h"

namespace ternd {
namespace {

using Status = Placement::Status;

// Sequences with slow readers lose their pages first, and then those that have no slot. Among the
// rest, it is the youngest sequence of the owner that has the most slots for its weight.
bool is_paused_before(const Sequence& a, const Sequence& b) {
  const auto rank = [](const OwnerNode& owner, const Sequence& sequence) {
    const Status status = sequence.placement.status;
    return std::tuple(status == Status::kBlocked, status != Status::kRunning,
                      owner.slots_for_weight(), owner.served, owner.serial, sequence.id());
  };
  const auto [of_a, of_b] = competing_owners(a, b);
  return rank(*of_a, a) > rank(*of_b, b);
}

// For each unit of its weight, the holder's owner must have more slots and at least as much
// service. A sequence that has waited for its input may also take its slot back from a later one.
bool may_take_slot(const Sequence& taker, const Sequence& holder, int64_t step) {
  const auto [under, over] = competing_owners(taker, holder);
  const bool is_owed = under == over ? taker.placement.has_awaited_input && taker.id() < holder.id()
                                     : under->served <= over->served &&
                                           under->slots_for_weight() < over->slots_for_weight();
  return is_owed && PausePolicy::has_had_its_turn(holder, step);
}

// The recompute budget does not measure a read or a picture that is half done, so two sequences
// could undo each other's for ever. The wait for one is bounded.
bool is_amid_input(const Sequence& sequence) {
  return !sequence.is_settled() || sequence.picture.has_lane;
}

// The recompute budget is not charged if the holder is the same user's, or has a slow reader.
bool draws_on_budget(const Sequence& taker, const Sequence& holder) {
  return holder.placement.status != Status::kBlocked &&
         taker.placement.user != holder.placement.user;
}

}  // namespace

void PausePolicy::free_pages_to_grow(Sequence& sequence) {
  if (lists_.holders().size() == 1) {
    // The pool holds any one request, so only the snapshot can be in the way.
    TERND_CHECK(sequence.lease.snapshot != nullptr);
    return cache_.release_snapshot(sequence.lease);
  }
  const auto would_help = [&](const Sequence& holder) {
    return cache_.frees_pages_for(holder.lease, sequence.lease);
  };
  Sequence& victim = *first_by(is_paused_before, lists_.holders(), would_help);
  growth_.note_loss(victim, lists_.holders());
  take_pages(sequence, victim);
}

bool PausePolicy::free_pages_to_start(const Sequence& taker, int64_t step) {
  const auto may_lose = [&](const Sequence& holder) {
    if (!cache_.frees_pages_for(holder.lease, taker.lease)) return false;
    if (is_amid_input(holder)) return false;
    if (draws_on_budget(taker, holder) && holder.computed() > recompute_budget_) return false;
    if (holder.placement.status == Status::kRunning) return may_take_slot(taker, holder, step);
    return holder.placement.status == Status::kBlocked || is_served_before(taker, holder);
  };
  Sequence* victim = first_by(is_paused_before, lists_.holders(), may_lose);
  if (victim != nullptr) take_pages(taker, *victim);
  return victim != nullptr;
}

void PausePolicy::free_any_pages() {
  lists_.preempt(*first_by(is_paused_before, lists_.holders(), [](auto&) { return true; }));
}

Sequence* PausePolicy::choose_slot_victim(const Sequence& taker, int64_t step) const {
  return first_by(is_paused_before, lists_.running(),
                  [&](const Sequence& holder) { return may_take_slot(taker, holder, step); });
}

bool PausePolicy::has_had_its_turn(const Sequence& sequence, int64_t step) {
  const Placement& placement = sequence.placement;
  return placement.charged - placement.charged_at_start >= kShortestRun ||
         step - placement.started_at_step >= kShortestRun;
}

void PausePolicy::note_served(int tokens) {
  recompute_budget_ =
      std::min(largest_budget_, recompute_budget_ + kRecomputedPerServedToken * tokens);
  growth_.note_served(tokens);
}

void PausePolicy::release_recompute(Sequence& sequence, int lost_tokens) {
  const int unused = std::exchange(sequence.placement.reserved_recompute, 0) - lost_tokens;
  recompute_budget_ = std::min(largest_budget_, recompute_budget_ + std::max(0, unused));
}

void PausePolicy::take_pages(const Sequence& taker, Sequence& victim) {
  if (draws_on_budget(taker, victim)) {
    victim.placement.reserved_recompute =
        std::min(victim.computed(), static_cast<Position>(recompute_budget_));
    recompute_budget_ -= victim.placement.reserved_recompute;
  }
  lists_.preempt(victim);
}

}  // namespace ternd
