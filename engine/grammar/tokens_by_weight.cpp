#include "engine/grammar/tokens_by_weight.h"

#include <algorithm>

namespace ternd::grammar {
namespace {

// Setting this many bits takes about as long as merging one mask.
constexpr size_t kMaxLooseTokens = 1024;

}  // namespace

TokensByWeight::TokensByWeight(const std::vector<std::vector<Token>>& by_weight, int vocabulary) {
  Level level{.mask = -1, .rest_begin = 0, .rest_end = 0};
  for (const std::vector<Token>& tokens : by_weight) {
    if (rest_.size() - level.rest_begin + tokens.size() > kMaxLooseTokens) {
      masks_.push_back(masks_.empty() ? TokenMask(vocabulary) : masks_.back());
      masks_.back().add(std::span(rest_).subspan(level.rest_begin));
      masks_.back().add(tokens);
      ++level.mask;
      level.rest_begin = level.rest_end;
    } else {
      rest_.insert(rest_.end(), tokens.begin(), tokens.end());
      level.rest_end = static_cast<int32_t>(rest_.size());
    }
    levels_.push_back(level);
  }
}

void TokensByWeight::add_to(TokenMask& mask, int32_t max_weight) const {
  const Level& level = levels_[std::min<size_t>(max_weight, levels_.size() - 1)];
  if (level.mask >= 0) mask.add(masks_[level.mask]);
  mask.add(std::span(rest_).subspan(level.rest_begin, level.rest_end - level.rest_begin));
}

size_t TokensByWeight::memory() const {
  const size_t of_masks = masks_.empty() ? 0 : masks_.size() * masks_[0].words().size_bytes();
  return of_masks + rest_.capacity() * sizeof(Token) + levels_.capacity() * sizeof(Level);
}

}  // namespace ternd::grammar
