#include "engine/tokenizer/special_matcher.h"

#include <algorithm>
#include <queue>
#include <tuple>

namespace ternd::tokenizer {
namespace {

struct Candidate {
  size_t begin;
  size_t length;
  size_t control_bytes;  // from `begin` to the next literal range
  Token token;

  // The longest comes first, then the leftmost.
  bool operator<(const Candidate& other) const {
    return std::tie(length, other.begin) < std::tie(other.length, begin);
  }
};

// Drops the ranges that lie behind `position`, so positions must not decrease between calls.
size_t bytes_before_literal(size_t position, std::span<const ByteRange>& literal) {
  while (!literal.empty() && literal[0].end <= std::max(position, literal[0].begin)) {
    literal = literal.subspan(1);
  }
  return literal.empty() ? SIZE_MAX : std::max(position, literal[0].begin) - position;
}

}  // namespace

SpecialMatcher::SpecialMatcher(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const bool special =
        vocabulary.is_control(token) || vocabulary.type(token) == TokenType::kUserDefined;
    if (!special || vocabulary.piece(token).empty()) continue;
    sorted_.push_back(token);
    first_bytes_.set(static_cast<uint8_t>(vocabulary.piece(token)[0]));
  }
  std::stable_sort(sorted_.begin(), sorted_.end(),
                   [&](Token a, Token b) { return vocabulary.piece(a) < vocabulary.piece(b); });
}

Token SpecialMatcher::longest_prefix(std::string_view text, size_t control_bytes) const {
  Token longest = kNoToken;
  // The tokens that start with the first `depth` bytes of the text, and go on.
  auto first = sorted_.begin();
  auto last = sorted_.end();
  for (size_t depth = 0; depth < text.size() && first != last; ++depth) {
    const auto byte_of = [&](Token token) -> uint8_t { return vocabulary_.piece(token)[depth]; };
    const auto byte = static_cast<uint8_t>(text[depth]);
    first = std::partition_point(first, last, [&](Token token) { return byte_of(token) < byte; });
    last = std::partition_point(first, last, [&](Token token) { return byte_of(token) == byte; });
    for (; first != last && vocabulary_.piece(*first).size() == depth + 1; ++first) {
      if (depth < control_bytes || !vocabulary_.is_control(*first)) longest = *first;
    }
  }
  return longest;
}

std::vector<SpecialMatch> SpecialMatcher::find_all(std::string_view text,
                                                   std::span<const ByteRange> literal) const {
  std::priority_queue<Candidate> candidates;
  const auto propose = [&](size_t begin, size_t max_length, size_t control_bytes) {
    const Token token = longest_prefix(text.substr(begin, max_length), control_bytes);
    if (token == kNoToken) return;
    candidates.push({begin, vocabulary_.piece(token).size(), control_bytes, token});
  };
  for (size_t begin = 0; begin < text.size(); ++begin) {
    if (!first_bytes_[static_cast<uint8_t>(text[begin])]) continue;
    propose(begin, text.size(), bytes_before_literal(begin, literal));
  }

  std::vector<SpecialMatch> matches;
  std::vector<bool> taken(text.size());
  while (!candidates.empty()) {
    const Candidate best = candidates.top();
    candidates.pop();
    size_t room = 0;
    while (room < best.length && !taken[best.begin + room]) ++room;
    if (room < best.length) {
      propose(best.begin, room, best.control_bytes);
      continue;
    }
    for (size_t i = 0; i < room; ++i) taken[best.begin + i] = true;
    matches.push_back({{best.begin, best.begin + room}, best.token});
  }
  std::sort(matches.begin(), matches.end(),
            [](const auto& a, const auto& b) { return a.range.begin < b.range.begin; });
  return matches;
}

}  // namespace ternd::tokenizer
