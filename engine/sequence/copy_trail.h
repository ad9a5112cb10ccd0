#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "kernels/types.h"

namespace ternd {

// Calls `visit` with a hash of the text's last n tokens, for each n of `orders`, which ascend.
template <typename Visit>
void hash_endings(std::span<const Token> text, std::span<const int> orders, const Visit& visit) {
  uint64_t hash = 0;
  int hashed = 0;
  for (const int order : orders) {
    if (order > std::ssize(text)) return;
    for (; hashed < order; ++hashed) {
      hash = (std::rotl(hash, 29) + text[text.size() - 1 - hashed] + 1) * 0x9e3779b97f4a7c15;
    }
    visit(hash >> 32);
  }
}

// Keeps the place in a source that a growing text seems to be copied from. After each new token,
// call `follow`, then `consider` for any other places, and then `resume`. Each is given the text
// with that token, and a source whose operator[] gives the token at a place.
class CopyTrail {
 public:
  struct Match {
    int64_t next = 0;  // the place of the token that followed the match
    int strength = 0;  // about the number of tokens that match; 0 if there is no match
  };

  const Match& match() const { return match_; }
  void lose() { match_ = {}; }

  // Whether `consider` could change the match.
  bool may_improve() const { return match_.strength <= kLongestCompared; }

  template <typename Source>
  void follow(const Source& source, std::span<const Token> text) {
    if (match_.strength > 0 && source[match_.next] == text.back()) {
      match_ = {match_.next + 1, match_.strength + 1};
      return;
    }
    if (match_.strength >= kCopyStrength) {
      broke_at_ = match_.next;
      resume_until_ = std::ssize(text) - 1 + kLongestChange;
    }
    lose();
  }

  // Takes the match that ends before `end` if it is longer, or as long and later.
  template <typename Source>
  void consider(const Source& source, std::span<const Token> text, int64_t end) {
    const int strength = common_suffix(source, text, end);
    const bool is_as_long_and_later = strength == match_.strength && end > match_.next;
    if (strength > match_.strength || is_as_long_and_later) match_ = {end, strength};
  }

  // When text is copied with small changes, the copy resumes just past where a long match ended.
  // `last` is the last place that has a token.
  template <typename Source>
  void resume(const Source& source, std::span<const Token> text, int64_t last) {
    if (std::ssize(text) > resume_until_) return;
    for (int64_t end = broke_at_ + 1; end <= std::min(broke_at_ + kLongestChange, last); ++end) {
      const int common = common_suffix(source, text, end);
      if (common > 0 && common + kResumedStrength > match_.strength) {
        match_ = {end, common + kResumedStrength};
      }
    }
  }

 private:
  static constexpr int kLongestCompared = 32;
  static constexpr int kCopyStrength = 6;
  static constexpr int kLongestChange = 8;
  static constexpr int kResumedStrength = 4;

  template <typename Source>
  static int common_suffix(const Source& source, std::span<const Token> text, int64_t end) {
    const auto most = std::min<int64_t>({end, std::ssize(text), kLongestCompared});
    int count = 0;
    while (count < most && source[end - 1 - count] == text[text.size() - 1 - count]) ++count;
    return count;
  }

  Match match_;
  int64_t broke_at_ = 0;      // where the last long match ended, in the source
  int64_t resume_until_ = 0;  // the text length up to which that copy may be picked up again
};

}  // namespace ternd
