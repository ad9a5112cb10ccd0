#include "engine/scheduler/roster.h"

#include <algorithm>

namespace ternd {

void Roster::add(Sequence& sequence) {
  cache_.enroll(sequence.lease, sequence.owner());
  shares_.join(sequence);
  tenant_of(sequence).account = sequence.lease.account;
  move(sequence, Stage::kQueued);
}

void Roster::remove(Sequence& sequence) {
  drop_holder(sequence);
  cache_.release(sequence.lease);
  move(sequence, Stage::kGone);
  shares_.leave(sequence);
}

void Roster::move(Sequence& sequence, Stage stage) {
  ++changes_;
  leave_stage(sequence);
  sequence.placement.stage = stage;
  if (stage == Stage::kQueued) FairShare::enqueue(sequence);
  if (stage != Stage::kRunning) return;
  FairShare::count_running(sequence, 1);
  running_.insert(std::upper_bound(running_.begin(), running_.end(), &sequence, ArrivalOrder{}),
                  &sequence);
  if (std::count(holders_.begin(), holders_.end(), &sequence) == 0) holders_.push_back(&sequence);
}

void Roster::preempt(Sequence& sequence) {
  ++tenant_of(sequence).counters.preemptions;
  drop_holder(sequence);
  cache_.park(sequence.lease);
  if (sequence.placement.stage == Stage::kRunning) move(sequence, Stage::kQueued);
}

void Roster::follow(Sequence& follower, Sequence& leader, Position shared) {
  Placement& lead = leader.placement;
  lead.followers_wait_for =
      lead.followers.empty() ? shared : std::min(lead.followers_wait_for, shared);
  lead.followers.push_back(&follower);
  move(follower, Stage::kFollowing);
  follower.placement.leader = &leader;
}

void Roster::wake_followers(Sequence& leader) {
  for (Sequence* follower : leader.placement.followers) {
    follower->placement.stage = Stage::kQueued;
    follower->placement.leader = nullptr;
    FairShare::enqueue(*follower);
    ++changes_;
  }
  leader.placement.followers.clear();
}

void Roster::leave_stage(Sequence& sequence) {
  Placement& placement = sequence.placement;
  switch (placement.stage) {
    case Stage::kQueued: FairShare::dequeue(sequence); break;
    case Stage::kFollowing:
      std::erase(placement.leader->placement.followers, &sequence);
      placement.leader = nullptr;
      break;
    case Stage::kRunning:
      FairShare::count_running(sequence, -1);
      std::erase(running_, &sequence);
      wake_followers(sequence);
      speculator_.release(sequence);
      break;
    case Stage::kBlocked:
    case Stage::kGone: break;
  }
}

void Roster::drop_holder(Sequence& sequence) {
  if (sequence.lease.empty()) return;
  ++changes_;
  std::erase(holders_, &sequence);
}

bool Roster::audit() const {
  for (const Sequence* sequence : running_) {
    if (sequence->placement.stage != Stage::kRunning || sequence->lease.empty()) return false;
    for (const Sequence* follower : sequence->placement.followers) {
      const Placement& placement = follower->placement;
      if (placement.stage != Stage::kFollowing || placement.leader != sequence) return false;
    }
  }
  std::vector<const Lease*> leases;
  for (Sequence* sequence : holders_) {
    const Placement& placement = sequence->placement;
    if (placement.stage == Stage::kFollowing || placement.stage == Stage::kGone) return false;
    if (placement.user->queue.contains(sequence) != (placement.stage == Stage::kQueued))
      return false;
    leases.push_back(&sequence->lease);
  }
  return shares_.audit() && cache_.audit(leases);
}

}  // namespace ternd
