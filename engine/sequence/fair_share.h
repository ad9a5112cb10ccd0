#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "engine/interface/stats.h"
#include "engine/sequence/sequence.h"

namespace ternd {

struct ArrivalOrder {
  bool operator()(const Sequence* a, const Sequence* b) const { return a->id() < b->id(); }
};

// A claim on the engine. The engine's members are its tenants, and a tenant's are its end users.
struct Share {
  struct LeastServedFirst {
    bool operator()(const Share* a, const Share* b) const;
  };

  double slots_for_weight() const { return running / weight; }
  bool is_waiting() const { return !queue.empty() || !waiting.empty(); }

  Share* parent = nullptr;
  int64_t serial = 0;
  double weight = 1;
  double service = 0;  // tokens over weight, on its parent's clock
  int dealt = 0;       // prompt tokens in the step being planned
  int sequences = 0;
  int running = 0;

  std::set<Sequence*, ArrivalOrder> queue;  // a user's only

  std::map<std::string, std::unique_ptr<Share>> members;
  std::set<Share*, LeastServedFirst> waiting;  // the members with a queued sequence
  // The least service among the members that want more than they get. Nobody may be behind it, so
  // there is no credit for wanting nothing. When all are content it jumps ahead of all, so there is
  // no debt for using what nobody wanted.
  double clock = 0;
  double next_clock = 0;  // scratch
  double most_service = 0;

  // A tenant's only.
  TenantStats counters;
  AccountId account = 0;  // of its latest request
};

inline Share& tenant_of(const Sequence& sequence) { return *sequence.placement.user->parent; }

// The queue for slots, ordered by weighted virtual token counts: the least served tenant, its
// least served user, and that one's oldest sequence. No operation passes over the queue.
class FairShare {
 public:
  FairShare() = default;
  FairShare(const FairShare&) = delete;
  FairShare& operator=(const FairShare&) = delete;

  // A sequence may be queued, run and be charged only between these two.
  void join(Sequence& sequence);
  void leave(Sequence& sequence);

  static void enqueue(Sequence& sequence);
  static void dequeue(Sequence& sequence);
  static void count_running(const Sequence& sequence, int change);
  static void charge(Sequence& sequence, int tokens);

  // For work that is worth so many tokens, but serves none.
  static void add_service(const Sequence& sequence, int tokens);

  // Advances the clocks, once a step's charges are in.
  void end_step(std::span<Sequence* const> running);

  // The head of the queue within a share that is waiting.
  static Sequence& first_of(const Share& share);

  const Share& everyone() const { return everyone_; }

  bool audit() const;

 private:
  Share& member(Share& parent, const std::string& name);
  void start_afresh();

  Share everyone_;
  int64_t next_serial_ = 0;
};

}  // namespace ternd
