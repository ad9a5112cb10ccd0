#include "engine/speculation/row_auction.h"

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
  if (required || chance >= kNegligibleChance) bids_.push_back({required, chance, bidder});
}

// A bidder's chances fall from draft to draft, so what it wins is its first ones.
double RowAuction::close(const Terms& terms) {
  std::sort(bids_.begin(), bids_.end(), [](const Bid& a, const Bid& b) {
    return std::tie(b.required, b.chance, a.bidder) < std::tie(a.required, a.chance, b.bidder);
  });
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
    const DraftCost& cost = has_cost ? terms.costs[drafts] : terms.costs.back();
    const double profit = tokens - terms.price * (cost.*terms.estimate - 1);
    if (bid.required || (profit > best_profit && cost.most <= terms.longest)) {
      best_drafts = drafts;
      best_profit = profit;
      speed_ = (bidders + tokens) / cost.*terms.estimate;
    }
  }
  while (drafts > best_drafts) --won_[bids_[--drafts].bidder];
  return best_profit;
}

}  // namespace ternd
