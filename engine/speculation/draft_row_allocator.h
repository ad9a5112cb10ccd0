#pragma once

#include <span>
#include <vector>

#include "engine/speculation/draft_limiter.h"
#include "engine/speculation/verify_cost.h"

namespace ternd {

// Decides which drafts get rows in a step. Rows go to the users by their weights, and within a user
// to the likeliest drafts, for as long as they are worth their time and every user can afford it.
class DraftRowAllocator {
 public:
  struct Conditions {
    const DraftLimiter& limiter;
    std::span<const DraftCost> costs;
    double DraftCost::*estimate = &DraftCost::expected;
    double tokens_per_step = 0;  // what the time of one plain step yields without these drafts
    double longest = 0;          // the longest step allowed, in plain steps
    double passes = 0;           // the time of the drafter's passes, in plain steps
    int most_drafts = 0;
    int most_rows = 0;  // counting one more for each candidate that gets any
  };

  void begin(int candidates);

  // Offers a candidate's next draft, with the chance that it and all its earlier drafts are right.
  // A required draft gets its row whatever that costs.
  void offer(int candidate, double chance, bool required);

  // Returns the tokens expected of the drafts, less what their time would otherwise have yielded.
  double allocate(const Conditions& conditions);

  int granted(int candidate) const { return granted_[candidate]; }

  // The step's expected tokens, over its time in plain steps.
  double speed() const { return speed_; }

 private:
  struct Offer {
    bool required = false;
    double chance = 0;
    double priority = 0;  // rows go to the highest
    int candidate = 0;
  };

  void sort_offers();
  void rank_by_share(const DraftLimiter& limiter);
  bool all_can_afford(const DraftLimiter& limiter, double steps) const;

  std::vector<Offer> offers_;
  std::vector<int> granted_;
  std::vector<double> gains_;  // for each user, the tokens expected of its drafts
  double speed_ = 0;
};

}  // namespace ternd
