#include "engine/speculation/draft_row_allocator.h"

#include <algorithm>
#include <tuple>

namespace ternd {
namespace {

constexpr double kNegligibleChance = 0.02;

}  // namespace

void RowAuction::begin(int bidders) {
  bids_.clear();
  won_.assign(bidders, 0);
}

void RowAuction::bid(int bidder, double chance, bool required) {
  if (required || chance >= kNegligibleChance) bids_.push_back({required, chance, chance, bidder});
}

// A bidder's claims fall from draft to draft, so what it wins is its first ones.
double RowAuction::close(const Terms& terms) {
  sort_bids();
  if (terms.ration.is_shared()) rank_by_share(terms.ration);
  gains_.assign(terms.ration.parties().size(), 0);
  const auto bidders = static_cast<double>(won_.size());
  speed_ = bidders;
  int drafts = 0;
  int rows = 0;
  double tokens = 0;
  int best_drafts = 0;
  double best_profit = 0;
  for (const Bid& bid : bids_) {
    rows += won_[bid.bidder] == 0 ? 2 : 1;
    const bool has_cost = drafts + 1 < std::ssize(terms.costs);
    if (rows > terms.most_rows || drafts == terms.most_drafts || !(has_cost || bid.required)) break;
    ++drafts;
    ++won_[bid.bidder];
    tokens += bid.chance;
    gains_[terms.ration.party_of(bid.bidder)] += bid.chance;
    const DraftCost& cost = has_cost ? terms.costs[drafts] : terms.costs.back();
    const double profit = tokens - terms.price * (cost.*terms.estimate - 1);
    if (bid.required || (profit > best_profit && cost.most <= terms.longest &&
                         all_can_afford(terms.ration, cost.*terms.estimate + terms.passes))) {
      best_drafts = drafts;
      best_profit = profit;
      speed_ = (bidders + tokens) / cost.*terms.estimate;
    }
  }
  while (drafts > best_drafts) --won_[bids_[--drafts].bidder];
  return best_profit;
}

void RowAuction::sort_bids() {
  std::sort(bids_.begin(), bids_.end(), [](const Bid& a, const Bid& b) {
    return std::tie(b.required, b.claim, a.bidder) < std::tie(a.required, a.claim, b.bidder);
  });
}

// A draft's claim is the share by which it speeds its party up, times the party's weight.
void RowAuction::rank_by_share(const DraftRation& ration) {
  gains_.assign(ration.parties().size(), 0);
  for (Bid& bid : bids_) {
    const int index = ration.party_of(bid.bidder);
    const Party& party = ration.parties()[index];
    bid.claim = party.weight * bid.chance / (party.sequences + gains_[index]);
    gains_[index] += bid.chance;
  }
  sort_bids();
}

bool RowAuction::all_can_afford(const DraftRation& ration, double steps) const {
  for (size_t i = 0; i < gains_.size() && ration.is_shared(); ++i) {
    if (steps > ration.parties()[i].longest_step(gains_[i])) return false;
  }
  return true;
}

}  // namespace ternd
