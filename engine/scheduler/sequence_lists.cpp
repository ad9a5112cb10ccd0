#include "engine/scheduler/sequence_lists.h"

#include <algorithm>
#include <utility>

namespace ternd {

void SequenceLists::add(Sequence& sequence) {
  cache_.assign_account(sequence.lease, sequence.owner());
  fair_share_.join(sequence);
  tenant_of(sequence).account = sequence.lease.account;
  move(sequence, Status::kQueued);
}

void SequenceLists::remove(Sequence& sequence) {
  drop_holder(sequence);
  cache_.release(sequence.lease);
  move(sequence, Status::kGone);
  fair_share_.leave(sequence);
}

void SequenceLists::move(Sequence& sequence, Status status) {
  ++changes_;
  leave_status(sequence);
  sequence.placement.status = status;
  if (status == Status::kQueued) FairShare::enqueue(sequence);
  if (status == Status::kAwaitingInput) awaiting_input_.push_back(&sequence);
  if (status == Status::kAwaitingLane) awaiting_lane_.push_back(&sequence);
  if (status != Status::kRunning && status != Status::kAwaitingInput) return;
  if (std::ranges::count(holders_, &sequence) == 0) holders_.push_back(&sequence);
  sequence.placement.has_awaited_input = status == Status::kAwaitingInput;
  if (status != Status::kRunning) return;
  FairShare::count_running(sequence, 1);
  running_.insert(std::ranges::upper_bound(running_, &sequence, ArrivalOrder{}), &sequence);
}

void SequenceLists::preempt(Sequence& sequence) {
  ++tenant_of(sequence).counters.preemptions;
  take_pages(sequence);
}

void SequenceLists::take_pages(Sequence& sequence) {
  drop_holder(sequence);
  if (sequence.is_settled()) {
    cache_.swap_out(sequence.lease);
  } else {
    cache_.release(sequence.lease);
  }
  sequence.picture.layers = 0;
  sequence.placement.has_awaited_input = false;
  const Status status = sequence.placement.status;
  if (status == Status::kRunning || status == Status::kAwaitingInput)
    move(sequence, Status::kQueued);
}

int SequenceLists::holders_awaiting_lane(const OwnerNode& tenant) const {
  return static_cast<int>(std::ranges::count_if(holders_, [&](const Sequence* holder) {
    return holder->placement.status == Status::kAwaitingLane && &tenant_of(*holder) == &tenant;
  }));
}

void SequenceLists::await_prefix(Sequence& waiter, Sequence& source, Position shared) {
  Placement& placement = source.placement;
  placement.awaited_prefix =
      placement.prefix_waiters.empty() ? shared : std::min(placement.awaited_prefix, shared);
  placement.prefix_waiters.push_back(&waiter);
  move(waiter, Status::kAwaitingPrefix);
  waiter.placement.prefix_source = &source;
}

void SequenceLists::wake_prefix_waiters(Sequence& source) {
  const std::vector<Sequence*>& waiters = source.placement.prefix_waiters;
  while (!waiters.empty()) move(*waiters.front(), Status::kQueued);
}

void SequenceLists::leave_status(Sequence& sequence) {
  Placement& placement = sequence.placement;
  switch (placement.status) {
    case Status::kQueued: FairShare::dequeue(sequence); break;
    case Status::kAwaitingPrefix:
      std::erase(std::exchange(placement.prefix_source, nullptr)->placement.prefix_waiters,
                 &sequence);
      break;
    case Status::kAwaitingInput:
      std::erase(awaiting_input_, &sequence);
      wake_prefix_waiters(sequence);
      break;
    case Status::kAwaitingLane: std::erase(awaiting_lane_, &sequence); break;
    case Status::kRunning:
      FairShare::count_running(sequence, -1);
      std::erase(running_, &sequence);
      wake_prefix_waiters(sequence);
      speculator_.release(sequence);
      break;
    case Status::kBlocked:
    case Status::kGone: break;
  }
}

void SequenceLists::drop_holder(Sequence& sequence) {
  if (sequence.lease.empty()) return;
  before_release(sequence);
  ++changes_;
  std::erase(holders_, &sequence);
}

bool SequenceLists::audit() const {
  for (const Sequence* sequence : running_) {
    if (sequence->placement.status != Status::kRunning || sequence->lease.empty()) return false;
    for (const Sequence* waiter : sequence->placement.prefix_waiters) {
      const Placement& placement = waiter->placement;
      if (placement.status != Status::kAwaitingPrefix || placement.prefix_source != sequence)
        return false;
    }
  }
  for (const Sequence* sequence : awaiting_input_) {
    const bool has_input = sequence->lease.loading_to > 0 || sequence->picture.job;
    if (sequence->placement.status != Status::kAwaitingInput || !has_input) return false;
  }
  std::vector<const Lease*> leases;
  for (Sequence* sequence : holders_) {
    const Placement& placement = sequence->placement;
    if (placement.status == Status::kAwaitingPrefix || placement.status == Status::kGone)
      return false;
    if (placement.user->queue.contains(sequence) != (placement.status == Status::kQueued))
      return false;
    leases.push_back(&sequence->lease);
  }
  return fair_share_.audit() && cache_.audit(leases);
}

}  // namespace ternd
