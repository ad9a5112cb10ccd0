#include "engine/speculation/draft_row_allocator.h"

#include <algorithm>
#include <tuple>

namespace ternd {
namespace {

constexpr double kNegligibleChance = 0.02;

}  // namespace

void DraftRowAllocator::begin(int candidates) {
  offers_.clear();
  granted_.assign(candidates, 0);
}

void DraftRowAllocator::offer(int candidate, double chance, bool required) {
  if (required || chance >= kNegligibleChance)
    offers_.push_back({required, chance, chance, candidate});
}

// Priority falls from each draft of a candidate to the next, so the granted drafts are its first.
double DraftRowAllocator::allocate(const Conditions& conditions) {
  sort_offers();
  if (conditions.limiter.is_shared()) rank_by_share(conditions.limiter);
  gains_.assign(conditions.limiter.users().size(), 0);
  const auto candidates = static_cast<double>(granted_.size());
  speed_ = candidates;
  int drafts = 0;
  int rows = 0;
  double tokens = 0;
  int best_drafts = 0;
  double best_gain = 0;
  for (const Offer& offer : offers_) {
    rows += granted_[offer.candidate] == 0 ? 2 : 1;
    const bool has_cost = drafts + 1 < std::ssize(conditions.costs);
    if (rows > conditions.most_rows || drafts == conditions.most_drafts ||
        !(has_cost || offer.required))
      break;
    ++drafts;
    ++granted_[offer.candidate];
    tokens += offer.chance;
    gains_[conditions.limiter.user_of(offer.candidate)] += offer.chance;
    const DraftCost& cost = has_cost ? conditions.costs[drafts] : conditions.costs.back();
    const double gain = tokens - conditions.tokens_per_step * (cost.*conditions.estimate - 1);
    if (offer.required ||
        (gain > best_gain && cost.pessimistic <= conditions.longest &&
         all_can_afford(conditions.limiter, cost.*conditions.estimate + conditions.passes))) {
      best_drafts = drafts;
      best_gain = gain;
      speed_ = (candidates + tokens) / cost.*conditions.estimate;
    }
  }
  while (drafts > best_drafts) --granted_[offers_[--drafts].candidate];
  return best_gain;
}

void DraftRowAllocator::sort_offers() {
  std::ranges::sort(offers_, [](const Offer& a, const Offer& b) {
    return std::tie(b.required, b.priority, a.candidate) <
           std::tie(a.required, a.priority, b.candidate);
  });
}

// A draft's priority is the fraction by which it speeds its user up, times the user's weight.
void DraftRowAllocator::rank_by_share(const DraftLimiter& limiter) {
  gains_.assign(limiter.users().size(), 0);
  for (Offer& offer : offers_) {
    const int index = limiter.user_of(offer.candidate);
    const RunningUser& user = limiter.users()[index];
    offer.priority = user.weight * offer.chance / (user.sequences + gains_[index]);
    gains_[index] += offer.chance;
  }
  sort_offers();
}

bool DraftRowAllocator::all_can_afford(const DraftLimiter& limiter, double steps) const {
  for (size_t i = 0; i < gains_.size() && limiter.is_shared(); ++i) {
    if (steps > limiter.users()[i].longest_step(gains_[i])) return false;
  }
  return true;
}

}  // namespace ternd
