#include "engine/speculation/draft_limiter.h"

#include <algorithm>
#include <limits>

#include "engine/sequence/fair_share.h"

namespace ternd {
namespace {

// Of plain decoding. The promise is 0.8, and the rest is for errors in the measured costs.
constexpr double kLeastSpeed = 0.9;

// Enough to save up for a tile of rows, and too little for a lag that a reader would notice.
constexpr double kMostCredit = 2;

}  // namespace

double Party::longest_step(double gain) const {
  return (1 + gain / sequences + credit) / kLeastSpeed;
}

void DraftLimiter::begin(std::span<Sequence* const> running) {
  parties_.clear();
  party_of_.clear();
  for (const Sequence* sequence : running) {
    auto party = std::ranges::find(parties_, sequence->placement.user, &Party::user);
    if (party == parties_.end()) party = parties_.insert(party, {.user = sequence->placement.user});
    ++party->sequences;
    party->credit += sequence->speculation.credit;
    party_of_.push_back(static_cast<int>(party - parties_.begin()));
  }
  for (Party& party : parties_) {
    const Share* tenant = party.user->parent;
    const auto is_fellow = [&](const Party& other) { return other.user->parent == tenant; };
    party.weight = tenant->weight / static_cast<double>(std::ranges::count_if(parties_, is_fellow));
    party.credit /= party.sequences;
  }
}

double DraftLimiter::spare_steps() const {
  double longest = std::numeric_limits<double>::infinity();
  for (const Party& party : parties_) longest = std::min(longest, party.longest_step(0));
  return longest - 1;
}

// What a party costs itself is no debt to it.
void DraftLimiter::settle(Sequence& sequence, int tokens, double steps) const {
  double& credit = sequence.speculation.credit;
  credit = std::min(kMostCredit, credit + tokens - kLeastSpeed * steps);
  if (!is_shared()) credit = std::max(credit, 0.0);
}

}  // namespace ternd
