#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/types.h"

namespace ternd {

// Finds an earlier place in a text that ends as the text does now: the longest match, and of those
// the most recent. What followed there is a guess at what follows here. Every token takes constant
// time.
class Lookup {
 public:
  struct Match {
    Position next = 0;  // the position of the token that followed the match
    int strength = 0;   // about the number of tokens that match; 0 if there is no match
  };

  Position length() const { return length_; }
  const Match& match() const { return match_; }

  // Reads `text` up to `end`, for later matches to find.
  void index(std::span<const Token> text, Position end);

  // Reads one more token of `text`, and finds the match that ends with it.
  void advance(std::span<const Token> text);

  // Guesses the token `ahead` places past the end. If the source reaches the end, it repeats.
  Token guess(std::span<const Token> text, int ahead) const;

 private:
  static constexpr std::array kOrders{1, 2, 4, 8};  // the lengths of the indexed n-grams

  template <typename Visit>
  void insert_next(std::span<const Token> text, const Visit& visit_earlier);
  int common_suffix(std::span<const Token> text, Position end) const;
  void resume_copy(std::span<const Token> text);

  // Where each n-gram last ended, by its hash. A collision only loses a match.
  std::vector<Position> ends_;
  Position length_ = 0;
  Match match_;
  Position copy_broke_at_ = 0;  // where the last long match ended, in its source
  Position resume_until_ = 0;   // the text length up to which that copy may be picked up again
};

}  // namespace ternd
