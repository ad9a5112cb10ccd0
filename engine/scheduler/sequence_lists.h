#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/cache/cache.h"
#include "engine/sequence/fair_share.h"
#include "engine/sequence/sequence.h"
#include "engine/speculation/speculator.h"

namespace ternd {

// Returns the first in `order` of the candidates that pass `test`, or null.
template <typename Order, typename Test>
Sequence* first_by(Order order, std::span<Sequence* const> candidates, Test test) {
  Sequence* first = nullptr;
  for (Sequence* candidate : candidates) {
    if (test(*candidate) && (first == nullptr || order(*candidate, *first))) first = candidate;
  }
  return first;
}

// Keeps each sequence's status and the lists of sequences in agreement. It makes no choices.
class SequenceLists {
 public:
  SequenceLists(Cache& cache, Speculator& speculator) : cache_(cache), speculator_(speculator) {}

  void add(Sequence& sequence);
  void remove(Sequence& sequence);

  // Changes a sequence's status. The sequence keeps its pages, and must have some in order to run.
  void move(Sequence& sequence, Placement::Status status);

  // Takes a sequence's pages, and its slot if it has one.
  void preempt(Sequence& sequence);

  // The same, for pages that are of no use to the sequence.
  void take_pages(Sequence& sequence);

  // The waiter leaves the queue until `source` has computed `shared` tokens, or stops to wait for
  // anything but its own input.
  void await_prefix(Sequence& waiter, Sequence& source, Position shared);
  void wake_prefix_waiters(Sequence& source);

  void end_step() { fair_share_.end_step(running_); }

  std::span<Sequence* const> running() const { return running_; }  // in order of arrival
  std::span<Sequence* const> holders() const {
    return holders_;
  }  // all that have pages, running or not
  std::span<Sequence* const> awaiting_input() const { return awaiting_input_; }
  std::span<Sequence* const> awaiting_lane() const { return awaiting_lane_; }

  // How many of the tenant's sequences hold pages while they wait for a lane.
  int holders_awaiting_lane(const OwnerNode& tenant) const;

  const OwnerNode& root() const { return fair_share_.root(); }
  FairShare& fair_share() { return fair_share_; }
  const FairShare& fair_share() const { return fair_share_; }

  // Rises whenever a sequence moves or loses its pages.
  int64_t changes() const { return changes_; }

  bool audit() const;

  // Called when a sequence is about to lose its pages.
  std::function<void(Sequence&)> before_release = [](Sequence&) {};

 private:
  using Status = Placement::Status;

  void leave_status(Sequence& sequence);
  void drop_holder(Sequence& sequence);

  Cache& cache_;
  Speculator& speculator_;
  FairShare fair_share_;
  std::vector<Sequence*> running_;
  std::vector<Sequence*> holders_;
  std::vector<Sequence*> awaiting_input_;
  std::vector<Sequence*> awaiting_lane_;
  int64_t changes_ = 0;
};

}  // namespace ternd
