#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/sequence/fair_share.h"
#include "engine/sequence/sequence.h"
#include "engine/speculation/speculator.h"

namespace ternd {

// Keeps each sequence's status and the lists of sequences in agreement. It makes no choices.
class Roster {
 public:
  Roster(Cache& cache, Speculator& speculator) : cache_(cache), speculator_(speculator) {}

  void add(Sequence& sequence);
  void remove(Sequence& sequence);

  // To kQueued, kRunning or kBlocked. It keeps its pages, and must have some in order to run.
  void move(Sequence& sequence, Placement::Status status);

  // Takes its pages, and its slot if it has one.
  void preempt(Sequence& sequence);

  // The follower leaves the queue until the leader has computed `shared` tokens, or stops running.
  void follow(Sequence& follower, Sequence& leader, Position shared);
  void wake_prefix_waiters(Sequence& leader);

  void end_step() { shares_.end_step(running_); }

  std::span<Sequence* const> running() const { return running_; }  // in order of arrival
  std::span<Sequence* const> holders() const { return holders_; }  // of pages, running or not
  const Share& everyone() const { return shares_.everyone(); }

  // Rises whenever a sequence moves or loses its pages.
  int64_t changes() const { return changes_; }

  bool audit() const;

 private:
  using Status = Placement::Status;

  void leave_stage(Sequence& sequence);
  void drop_holder(Sequence& sequence);

  Cache& cache_;
  Speculator& speculator_;
  FairShare shares_;
  std::vector<Sequence*> running_;
  std::vector<Sequence*> holders_;
  int64_t changes_ = 0;
};

}  // namespace ternd
