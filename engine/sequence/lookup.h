#pragma once

#include <span>
#include <vector>

#include "engine/sequence/copy_trail.h"
#include "kernels/types.h"

namespace ternd {

class RecentReplies;

// Finds an earlier place in a text that ends as the text does now: the longest match, and of those
// the most recent. What followed there is a guess at what follows here. It finds a second such
// place in the replies to earlier requests. Every token takes constant time.
class Lookup {
 public:
  using Match = CopyTrail::Match;

  Position length() const { return length_; }
  const Match& match() const { return own_.match(); }
  const Match& recalled() const { return recalled_.match(); }  // in the replies

  // Reads `text` up to `end`, for later matches to find.
  void index(std::span<const Token> text, Position end);

  // Reads one more token of `text`, and finds the matches that end with it. `replies` may be null.
  void advance(std::span<const Token> text, const RecentReplies* replies = nullptr);

  // Guesses the token `ahead` places past the end. If the source reaches the end, it repeats.
  Token guess(std::span<const Token> text, int ahead) const;

 private:
  template <typename Visit>
  void insert_next(std::span<const Token> text, const Visit& visit_earlier);

  // Where each n-gram last ended, by its hash. A collision only loses a match.
  std::vector<Position> ends_;
  Position length_ = 0;
  CopyTrail own_;
  CopyTrail recalled_;
};

}  // namespace ternd
