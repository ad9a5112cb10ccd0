#pragma once

#include <cstdint>
#include <vector>

#include "engine/grammar/token_mask.h"

namespace ternd::grammar {

// Tokens with weights, arranged so that all those up to some weight can quickly join a mask.
class TokensByWeight {
 public:
  TokensByWeight() = default;
  // There is at least one list, and the tokens are below `vocabulary`.
  TokensByWeight(const std::vector<std::vector<Token>>& by_weight, int vocabulary);

  void add_to(TokenMask& mask, int32_t max_weight) const;

  size_t memory() const;

 private:
  // The tokens up to one weight: one of `masks_` and a range of `rest_`.
  struct Level {
    int32_t mask;
    int32_t rest_begin;
    int32_t rest_end;
  };

  std::vector<Level> levels_;  // by weight
  std::vector<TokenMask> masks_;
  std::vector<Token> rest_;
};

}  // namespace ternd::grammar
