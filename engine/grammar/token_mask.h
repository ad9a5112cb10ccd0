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
    uint64_t* const ours = words_.data();
    const uint64_t* const theirs = other.words_.data();
    const size_t count = words_.size();
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {  // -O2 vectorises this, and not the plain loop
      const uint64_t both[] = {ours[i] | theirs[i], ours[i + 1] | theirs[i + 1],
                               ours[i + 2] | theirs[i + 2], ours[i + 3] | theirs[i + 3]};
      std::copy_n(both, 4, ours + i);
    }
    for (; i < count; ++i) ours[i] |= theirs[i];
  }

  bool empty() const {
    return std::all_of(words_.begin(), words_.end(), [](uint64_t word) { return word == 0; });
  }
  std::span<const uint64_t> words() const { return words_; }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace ternd::grammar
