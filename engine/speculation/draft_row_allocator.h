#pragma once

#include <span>
#include <vector>

#include "engine/speculation/draft_limiter.h"
#include "engine/speculation/verify_cost.h"

namespace ternd {

// Gives a step's rows to the parties by their shares, and within each to the likeliest drafts: as
// many as are worth their time, and as every party can afford.
class DraftRowAllocator {
 public:
  struct Terms {
    const DraftLimiter& ration;
    std::span<const DraftCost> costs;
    double DraftCost::*estimate = &DraftCost::likely;
    double price = 0;    // the tokens that the time of one plain step otherwise yields
    double longest = 0;  // step allowed, in plain steps
    double passes = 0;   // the time of the drafter's, likewise
    int most_drafts = 0;
    int most_rows = 0;  // counting one more for each candidate that gets any
  };

  void begin(int candidates);

  // For a candidate's next draft, with the chance that it and all before it are right. Required
  // drafts get their rows whatever they cost.
  void bid(int candidate, double chance, bool required);

  // Returns the tokens that the drafts are expected to gain, less the price of their time.
  double close(const Terms& terms);

  int won(int candidate) const { return won_[candidate]; }

  // The step's expected tokens, over its time in plain steps.
  double speed() const { return speed_; }

 private:
  struct Bid {
    bool required = false;
    double chance = 0;
    double claim = 0;  // rows go to the highest
    int candidate = 0;
  };

  void sort_bids();
  void rank_by_share(const DraftLimiter& ration);
  bool all_can_afford(const DraftLimiter& ration, double steps) const;

  std::vector<Bid> bids_;
  std::vector<int> won_;
  std::vector<double> gains_;  // by party: the tokens expected of its drafts
  double speed_ = 0;
};

}  // namespace ternd
