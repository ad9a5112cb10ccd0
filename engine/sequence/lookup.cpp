#include "engine/sequence/lookup.h"

#include <algorithm>
#include <bit>

namespace ternd {
namespace {

constexpr size_t kEntriesPerToken = 8;
constexpr size_t kExpectedReplyTokens = 2048;
constexpr size_t kMostEntries = size_t{1} << 19;
constexpr int kLongestCompared = 32;

// When text is copied with small changes, the copy resumes just past where a long match ended.
constexpr int kCopyStrength = 6;
constexpr int kLongestChange = 8;
constexpr int kResumedStrength = 4;

}  // namespace

template <typename Visit>
void Lookup::insert_next(std::span<const Token> text, const Visit& visit_earlier) {
  if (ends_.empty()) {
    const size_t wanted = kEntriesPerToken * (text.size() + kExpectedReplyTokens);
    ends_.resize(std::min(std::bit_ceil(wanted), kMostEntries));
  }
  ++length_;
  uint64_t hash = 0;
  int hashed = 0;
  for (const int order : kOrders) {
    if (order > length_) break;
    for (; hashed < order; ++hashed) {
      hash = (std::rotl(hash, 29) + text[length_ - 1 - hashed] + 1) * 0x9e3779b97f4a7c15;
    }
    Position& end = ends_[(hash >> 32) & (ends_.size() - 1)];
    if (end < length_) visit_earlier(end);
    end = length_;
  }
}

void Lookup::index(std::span<const Token> text, Position end) {
  while (length_ < end) {
    insert_next(text, [](Position) {});
    match_ = {};
  }
}

void Lookup::advance(std::span<const Token> text) {
  if (match_.strength > 0 && text[match_.next] == text[length_]) {
    match_ = {match_.next + 1, match_.strength + 1};
  } else {
    if (match_.strength >= kCopyStrength) {
      copy_broke_at_ = match_.next;
      resume_until_ = length_ + kLongestChange;
    }
    match_ = {};
  }
  insert_next(text, [&](Position end) {
    const int strength = common_suffix(text, end);
    const bool is_as_long_and_later = strength == match_.strength && end > match_.next;
    if (strength > match_.strength || is_as_long_and_later) match_ = {end, strength};
  });
  if (length_ <= resume_until_) resume_copy(text);
}

Token Lookup::guess(std::span<const Token> text, int ahead) const {
  return text[match_.next + ahead % (length_ - match_.next)];
}

int Lookup::common_suffix(std::span<const Token> text, Position end) const {
  const int most = std::min(end, kLongestCompared);
  int count = 0;
  while (count < most && text[end - 1 - count] == text[length_ - 1 - count]) ++count;
  return count;
}

void Lookup::resume_copy(std::span<const Token> text) {
  const Position last = std::min(copy_broke_at_ + kLongestChange, length_ - 1);
  for (Position end = copy_broke_at_ + 1; end <= last; ++end) {
    const int common = common_suffix(text, end);
    if (common > 0 && common + kResumedStrength > match_.strength) {
      match_ = {end, common + kResumedStrength};
    }
  }
}

}  // namespace ternd
