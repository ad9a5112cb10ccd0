#include "engine/speculation/draft_row_allocator.h"

#include <algorithm>
#include <tuple>

namespace ternd {
namespace {

constexpr double kNegligibleChance = 0.02;

}  // namespace

void DraftRowAllocator::begin(int candidates) {
  bids_.clear();
  won_.assign(candidates, 0);
}

void DraftRowAllocator::bid(int candidate, double chance, bool required) {
  if (required || chance >= kNegligibleChance)
    bids_.push_back({required, chance, chance, candidate});
}

// A candidate's claims fall from draft to draft, so what it wins is its first ones.
double DraftRowAllocator::close(const Terms& terms) {
  sort_bids();
  if (terms.ration.is_shared()) rank_by_share(terms.ration);
  gains_.assign(terms.ration.parties().size(), 0);
  const auto candidates = static_cast<double>(won_.size());
  speed_ = candidates;
  int drafts = 0;
  int rows = 0;
  double tokens = 0;
  int best_drafts = 0;
  double best_profit = 0;
  for (const Bid& bid : bids_) {
    rows += won_[bid.candidate] == 0 ? 2 : 1;
    const bool has_cost = drafts + 1 < std::ssize(terms.costs);
    if (rows > terms.most_rows || drafts == terms.most_drafts || !(has_cost || bid.required)) break;
    ++drafts;
    ++won_[bid.candidate];
    tokens += bid.chance;
    gains_[terms.ration.party_of(bid.candidate)] += bid.chance;
    const DraftCost& cost = has_cost ? terms.costs[drafts] : terms.costs.back();
    const double profit = tokens - terms.price * (cost.*terms.estimate - 1);
    if (bid.required || (profit > best_profit && cost.most <= terms.longest &&
                         all_can_afford(terms.ration, cost.*terms.estimate + terms.passes))) {
      best_drafts = drafts;
      best_profit = profit;
      speed_ = (candidates + tokens) / cost.*terms.estimate;
    }
  }
  while (drafts > best_drafts) --won_[bids_[--drafts].candidate];
  return best_profit;
}

void DraftRowAllocator::sort_bids() {
  std::sort(bids_.begin(), bids_.end(), [](const Bid& a, const Bid& b) {
    return std::tie(b.required, b.claim, a.candidate) < std::tie(a.required, a.claim, b.candidate);
  });
}

// A draft's claim is the share by which it speeds its party up, times the party's weight.
void DraftRowAllocator::rank_by_share(const DraftLimiter& ration) {
  gains_.assign(ration.parties().size(), 0);
  for (Bid& bid : bids_) {
    const int index = ration.party_of(bid.candidate);
    const Party& party = ration.parties()[index];
    bid.claim = party.weight * bid.chance / (party.sequences + gains_[index]);
    gains_[index] += bid.chance;
  }
  sort_bids();
}

bool DraftRowAllocator::all_can_afford(const DraftLimiter& ration, double steps) const {
  for (size_t i = 0; i < gains_.size() && ration.is_shared(); ++i) {
    if (steps > ration.parties()[i].longest_step(gains_[i])) return false;
  }
  return true;
}

}  // namespace ternd
