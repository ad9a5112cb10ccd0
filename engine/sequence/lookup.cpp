#include "engine/sequence/lookup.h"

#include <algorithm>
#include <bit>

#include "engine/sequence/reply_index.h"

namespace ternd {
namespace {

constexpr int kLookupOrders[] = {1, 2, 4, 8};  // the lengths of the indexed n-grams
constexpr size_t kEntriesPerToken = 8;
constexpr size_t kExpectedReplyTokens = 2048;
constexpr size_t kMostEntries = size_t{1} << 19;

}  // namespace

template <typename Visit>
void Lookup::insert_next(std::span<const Token> text, const Visit& visit_earlier) {
  if (ends_.empty()) {
    const size_t wanted = kEntriesPerToken * (text.size() + kExpectedReplyTokens);
    ends_.resize(std::min(std::bit_ceil(wanted), kMostEntries));
  }
  hash_endings(text.first(++length_), kLookupOrders, [&](uint64_t hash) {
    Position& end = ends_[hash & (ends_.size() - 1)];
    if (end < length_) visit_earlier(end);
    end = length_;
  });
}

void Lookup::index(std::span<const Token> text, Position end) {
  while (length_ < end) {
    insert_next(text, [](Position) {});
    own_.lose();
  }
}

void Lookup::advance(std::span<const Token> text, const RecentReplies* replies) {
  const std::span<const Token> read = text.first(length_ + 1);
  own_.follow(read, read);
  insert_next(text, [&](Position end) { own_.consider(read, read, end); });
  own_.resume(read, read, length_ - 1);

  if (replies == nullptr) return recalled_.lose();
  recalled_.follow(*replies, read);
  replies->search(read, recalled_);
}

Token Lookup::guess(std::span<const Token> text, int ahead) const {
  return text[match().next + ahead % (length_ - match().next)];
}

}  // namespace ternd
