#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/types.h"

namespace ternd::grammar {

// A set of tokens, laid out as SampleRequest::allowed.
class TokenMask {
 public:
  explicit TokenMask(int vocabulary) : words_(divide_up(vocabulary, 64)) {}

  void clear() { std::fill(words_.begin(), words_.end(), 0); }
  void add(Token token) { words_[token / 64] |= uint64_t{1} << token % 64; }
  void add(std::span<const Token> tokens) {
    for (const Token token : tokens) add(token);
  }
  void add(const TokenMask& other) {
    std::transform(words_.begin(), words_.end(), other.words_.begin(), words_.begin(),
                   [](uint64_t ours, uint64_t theirs) { return ours | theirs; });
  }

  bool empty() const {
    return std::all_of(words_.begin(), words_.end(), [](uint64_t word) { return word == 0; });
  }
  std::span<const uint64_t> words() const { return words_; }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace ternd::grammar
