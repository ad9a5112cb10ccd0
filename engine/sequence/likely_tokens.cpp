#include "engine/sequence/likely_tokens.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr int kMostReadTokens = 8192;  // at once, which bounds the time that a long prompt takes
constexpr int kCountedTokens = 256;

// A drafter that could guess no token would lose about this many times what its whole head costs.
// The loss is less than all of its gain, since new and rare tokens are seldom guessed in any case.
constexpr double kMissCost = 5;

}  // namespace

ScoredTokens LikelyTokens::choose(std::span<const Token> text, int vocabulary) {
  if (vocabulary < 2 * kFewestLeading) return {};
  used_.reserve(kMostOthers);
  used_at_.reserve(kMostOthers);
  const auto end = static_cast<Position>(text.size());
  for (length_ = std::max(length_, end - kMostReadTokens); length_ < end; ++length_) {
    const Token token = text[length_];
    const bool is_new = token >= kFewestLeading && token < vocabulary && use(token, length_);
    counted_ = std::min(counted_ + 1, kCountedTokens);
    for (int n = 0; n < kLengths; ++n) {
      misses_[n] += ((is_new && token >= kFewestLeading << n ? 1 : 0) - misses_[n]) / counted_;
    }
  }

  int leading = 0;
  double least_cost = 1;
  for (int n = 0; n < kLengths && kFewestLeading << n <= vocabulary / 2; ++n) {
    const double cost = double{kFewestLeading} * (1 << n) / vocabulary + kMissCost * misses_[n];
    if (cost >= least_cost) continue;
    least_cost = cost;
    leading = kFewestLeading << n;
  }
  if (leading == 0) return {};
  return {leading, {std::ranges::lower_bound(used_, leading), used_.end()}};
}

// Returns whether the token is new to the list. It then takes the place of the least lately used.
bool LikelyTokens::use(Token token, Position position) {
  const auto place = [&] { return std::ranges::lower_bound(used_, token) - used_.begin(); };
  if (const auto at = place(); at < std::ssize(used_) && used_[at] == token) {
    used_at_[at] = position;
    return false;
  }
  if (used_.size() == kMostOthers) {
    const auto oldest = std::ranges::min_element(used_at_);
    used_.erase(used_.begin() + (oldest - used_at_.begin()));
    used_at_.erase(oldest);
  }
  const auto at = place();
  used_.insert(used_.begin() + at, token);
  used_at_.insert(used_at_.begin() + at, position);
  return true;
}

}  // namespace ternd
