#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "engine/interface/stats.h"
#include "engine/sequence/sequence.h"

namespace ternd {

struct ArrivalOrder {
  bool operator()(const Sequence* a, const Sequence* b) const { return a->id() < b->id(); }
};

// A node in the tree of owners. The root is the model, its children are the tenants, and a
// tenant's children are its end users.
struct OwnerNode {
  struct LeastServedFirst {
    bool operator()(const OwnerNode* a, const OwnerNode* b) const;
  };

  double slots_for_weight() const { return running / weight; }
  bool is_waiting() const { return !queue.empty() || !waiting.empty(); }
  bool has_work() const { return running > 0 || is_waiting(); }

  OwnerNode* parent = nullptr;
  int64_t serial = 0;
  double weight = 1;     // a tenant's is this model's part of its `full_weight`; see TurnPolicy
  double served = 0;     // tokens computed for it, over its weight; comparable among siblings
  int planned_rows = 0;  // prompt tokens in the step being planned
  int sequences = 0;
  int running = 0;

  std::set<Sequence*, ArrivalOrder> queue;  // only an end user has one
  int64_t prompt_rows = 0;                  // an end user's so far; tells whose turn it is

  std::map<std::string, std::unique_ptr<OwnerNode>> children;
  std::set<OwnerNode*, LeastServedFirst> waiting;  // the children with a queued sequence
  // The least `served` among the children that want more than they get. A child below the floor is
  // raised to it, so being absent earns no credit. When no child wants more, the floor rises to the
  // most served, so using an idle engine leaves no debt.
  double floor = 0;
  double next_floor = 0;  // scratch
  double most_served = 0;

  // Only a tenant uses these.
  double full_weight = 1;
  TenantStats counters;
  AccountId account = 0;  // of its latest request
};

inline OwnerNode& tenant_of(const Sequence& sequence) { return *sequence.placement.user->parent; }

// Returns the two nodes by which two sequences are compared: their tenants if those differ, and
// otherwise their end users, which may be one and the same.
inline std::pair<const OwnerNode*, const OwnerNode*> competing_owners(const Sequence& a,
                                                                      const Sequence& b) {
  if (&tenant_of(a) != &tenant_of(b)) return {&tenant_of(a), &tenant_of(b)};
  return {a.placement.user, b.placement.user};
}

// The order of the queue: by the least served tenant, then its least served user, then by age.
inline bool is_served_before(const Sequence& a, const Sequence& b) {
  const auto [of_a, of_b] = competing_owners(a, b);
  return of_a == of_b ? a.id() < b.id() : OwnerNode::LeastServedFirst{}(of_a, of_b);
}

// Counts the tokens served to each owner, and keeps the queue for slots in the order of
// `is_served_before`. No operation takes time in proportion to the queue's length.
class FairShare {
 public:
  FairShare() = default;
  FairShare(const FairShare&) = delete;
  FairShare& operator=(const FairShare&) = delete;

  // A sequence may be queued, run and be charged only between `join` and `leave`.
  void join(Sequence& sequence);
  void leave(Sequence& sequence);

  static void enqueue(Sequence& sequence);
  static void dequeue(Sequence& sequence);
  static void count_running(const Sequence& sequence, int change);
  static void charge(Sequence& sequence, int tokens);

  // Charges for work other than computing tokens, which the statistics do not count as served.
  static void add_served(const Sequence& sequence, int tokens);

  // Raises the floors. Call it after a step's charges.
  void end_step(std::span<Sequence* const> running);

  // Returns the first queued sequence under a node, which must have one.
  static Sequence& first_of(const OwnerNode& node);

  const OwnerNode& root() const { return root_; }
  auto& tenants() { return root_.children; }
  bool has_work_of(const std::string& tenant) const;

  // Sets `stats` to `counters`, and adds what is counted for each tenant, in the order of names.
  void report(const EngineStats& counters, EngineStats& stats) const;

  bool audit() const;

 private:
  OwnerNode& child(OwnerNode& parent, const std::string& name);
  void reset_counts();

  OwnerNode root_;
  int64_t next_serial_ = 0;
};

}  // namespace ternd
