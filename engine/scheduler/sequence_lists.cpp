#include "engine/scheduler/sequence_lists.h"

#include <algorithm>

namespace ternd {

void Roster::add(Sequence& sequence) {
  cache_.enroll(sequence.lease, sequence.owner());
  shares_.join(sequence);
  tenant_of(sequence).account = sequence.lease.account;
  move(sequence, Status::kQueued);
}

void Roster::remove(Sequence& sequence) {
  drop_holder(sequence);
  cache_.release(sequence.lease);
  move(sequence, Status::kGone);
  shares_.leave(sequence);
}

void Roster::move(Sequence& sequence, Status status) {
  ++changes_;
  leave_stage(sequence);
  sequence.placement.status = status;
  if (status == Status::kQueued) FairShare::enqueue(sequence);
  if (status != Status::kRunning) return;
  FairShare::count_running(sequence, 1);
  running_.insert(std::upper_bound(running_.begin(), running_.end(), &sequence, ArrivalOrder{}),
                  &sequence);
  if (std::count(holders_.begin(), holders_.end(), &sequence) == 0) holders_.push_back(&sequence);
}

void Roster::preempt(Sequence& sequence) {
  ++tenant_of(sequence).counters.preemptions;
  drop_holder(sequence);
  cache_.park(sequence.lease);
  if (sequence.placement.status == Status::kRunning) move(sequence, Status::kQueued);
}

void Roster::follow(Sequence& follower, Sequence& leader, Position shared) {
  Placement& lead = leader.placement;
  lead.awaited_prefix =
      lead.prefix_waiters.empty() ? shared : std::min(lead.awaited_prefix, shared);
  lead.prefix_waiters.push_back(&follower);
  move(follower, Status::kAwaitingPrefix);
  follower.placement.leader = &leader;
}

void Roster::wake_prefix_waiters(Sequence& leader) {
  for (Sequence* follower : leader.placement.prefix_waiters) {
    follower->placement.status = Status::kQueued;
    follower->placement.leader = nullptr;
    FairShare::enqueue(*follower);
    ++changes_;
  }
  leader.placement.prefix_waiters.clear();
}

void Roster::leave_stage(Sequence& sequence) {
  Placement& placement = sequence.placement;
  switch (placement.status) {
    case Status::kQueued: FairShare::dequeue(sequence); break;
    case Status::kAwaitingPrefix:
      std::erase(placement.leader->placement.prefix_waiters, &sequence);
      placement.leader = nullptr;
      break;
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

void Roster::drop_holder(Sequence& sequence) {
  if (sequence.lease.empty()) return;
  ++changes_;
  std::erase(holders_, &sequence);
}

bool Roster::audit() const {
  for (const Sequence* sequence : running_) {
    if (sequence->placement.status != Status::kRunning || sequence->lease.empty()) return false;
    for (const Sequence* follower : sequence->placement.prefix_waiters) {
      const Placement& placement = follower->placement;
      if (placement.status != Status::kAwaitingPrefix || placement.leader != sequence) return false;
    }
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
  return shares_.audit() && cache_.audit(leases);
}

}  // namespace ternd
