#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/interface/runner.h"

namespace ternd {

// Chooses the part of the vocabulary that a drafter scores for one sequence, from that sequence's
// text alone. A tokenizer numbers its commonest tokens first, so the part is the vocabulary's start
// and the later tokens that the text has used. The start is longer for a text that keeps bringing
// up new tokens from beyond it, as one in another language does.
class LikelyTokens {
 public:
  static constexpr int kFewestLeading = 1 << 14;
  static constexpr int kMostOthers = 1024;

  // `text` only ever grows. The result is valid until the next call.
  ScoredTokens choose(std::span<const Token> text, int vocabulary);

 private:
  static constexpr int kLengths = 4;  // the start has kFewestLeading << n tokens, for n below this

  bool use(Token token, Position position);

  Position length_ = 0;            // of the text that has been read
  std::vector<Token> used_;        // ascending, and none below kFewestLeading
  std::vector<Position> used_at_;  // where each was last used
  // For each length of the start, the share of recent tokens that would not have been scored.
  std::array<double, kLengths> misses_{};
  int counted_ = 0;  // tokens that those shares are over
};

}  // namespace ternd
