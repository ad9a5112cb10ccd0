#pragma once

#include <bitset>
#include <span>
#include <string_view>
#include <vector>

#include "engine/tokenizer/tokenizer.h"
#include "engine/tokenizer/vocabulary.h"

namespace ternd::tokenizer {

struct SpecialMatch {
  ByteRange range;
  Token token;
};

// Finds control and user-defined tokens, which are matched whole before the text is split.
class SpecialMatcher {
 public:
  explicit SpecialMatcher(const Vocabulary& vocabulary);  // keeps a reference to it

  // Returns the matches in the order of the text. Of two that overlap the longer wins, as in
  // llama.cpp. No control token overlaps one of the `literal` ranges, which must be sorted.
  std::vector<SpecialMatch> find_all(std::string_view text,
                                     std::span<const ByteRange> literal) const;

 private:
  // The longest token that starts `text`, counting control tokens only up to `control_bytes`.
  Token longest_prefix(std::string_view text, size_t control_bytes) const;

  const Vocabulary& vocabulary_;
  std::vector<Token> sorted_;  // by piece
  std::bitset<256> first_bytes_;
};

}  // namespace ternd::tokenizer
