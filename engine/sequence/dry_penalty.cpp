#include "engine/sequence/dry_penalty.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace ternd {
namespace {

// These grow with the context and the vocabulary, so all of a thread's sequences share them.
struct DryScratch {
  std::vector<int> matches;
  std::vector<int> longest;  // for each token, the repetition that it would extend, or -1
  std::vector<LogitAdjustment> penalties;
};

bool holds_breaker(const DryBreakers* breakers, Token token) {
  return breakers != nullptr && token < std::ssize(breakers->is_whole) && breakers->is_whole[token];
}

// The most tokens after the first that a breaker at the start of `tokens` takes, or -1 for none.
int breaker_tail(const DryBreakers& breakers, std::span<const Token> tokens) {
  int longest = holds_breaker(&breakers, tokens[0]) ? 0 : -1;
  const std::span<const Token> rest = tokens.subspan(1);
  auto start = std::ranges::lower_bound(breakers.starts, std::pair(tokens[0], 0));
  for (; start != breakers.starts.end() && start->first == tokens[0]; ++start) {
    for (const std::vector<Token>& ending : breakers.endings[start->second]) {
      if (ending.size() <= rest.size() && std::equal(ending.begin(), ending.end(), rest.begin())) {
        longest = std::max(longest, static_cast<int>(ending.size()));
      }
    }
  }
  return longest;
}

// Counts the tokens since the latest breaker, up to `most`.
int unbroken_length(const DryBreakers* breakers, std::span<const Token> tokens, int most) {
  if (breakers == nullptr) return most;
  constexpr int kLongestBreaker = 64;  // in tokens
  const int searched = std::min(most + kLongestBreaker, static_cast<int>(tokens.size()));
  for (int back = 0; back < searched; ++back) {
    const int tail = breaker_tail(*breakers, tokens.last(back + 1));
    if (tail >= 0) return std::min(back - tail, most);
  }
  return most;
}

// The Z-algorithm, backwards: matches[shift] is the length of the longest end of `tokens` that also
// ends `shift` tokens earlier. Gives the longest of them.
int find_matches(std::span<const Token> tokens, std::vector<int>& matches) {
  const auto size = static_cast<int>(tokens.size());
  const auto from_end = tokens.rbegin();
  matches.resize(size);
  int longest = 0;
  int known_shift = 0;  // of the match that reaches furthest back, to `known_end`
  int known_end = 0;
  for (int shift = 1; shift < size; ++shift) {
    int length = shift < known_end ? std::min(matches[shift - known_shift], known_end - shift) : 0;
    while (shift + length < size && from_end[length] == from_end[shift + length]) ++length;
    if (shift + length > known_end) {
      known_shift = shift;
      known_end = shift + length;
    }
    matches[shift] = length;
    longest = std::max(longest, length);
  }
  return longest;
}

// If much of the vocabulary has a penalty, reading the table is quicker than comparing.
void sort_penalties(DryScratch& scratch) {
  constexpr size_t kEntriesPerComparedToken = 64;
  if (scratch.penalties.size() * kEntriesPerComparedToken < scratch.longest.size()) {
    std::ranges::sort(scratch.penalties, {}, &LogitAdjustment::token);
    return;
  }
  scratch.penalties.clear();
  for (Token token = 0; token < std::ssize(scratch.longest); ++token) {
    if (scratch.longest[token] >= 0) scratch.penalties.push_back({.token = token});
  }
}

float dry_penalty(const DryParams& params, int length) {
  const double penalty = params.multiplier * std::pow(params.base, length - params.allowed_length);
  return static_cast<float>(std::min<double>(penalty, std::numeric_limits<float>::max() / 2));
}

}  // namespace

std::span<const LogitAdjustment> dry_penalties(const DryParams& params,
                                               std::span<const Token> tokens) {
  if (params.last_n >= 0) tokens = tokens.last(std::min<size_t>(params.last_n, tokens.size()));
  if (std::ssize(tokens) <= params.allowed_length) return {};

  thread_local DryScratch scratch;
  auto& [matches, longest, penalties] = scratch;
  const int most = std::min(find_matches(tokens, matches), params.allowed_length + kMaxDryExponent);
  if (most < params.allowed_length) return {};
  const int limit = unbroken_length(params.breakers.get(), tokens, most);

  penalties.clear();
  for (size_t shift = 1; shift < tokens.size(); ++shift) {
    const int length = std::min(matches[shift], limit);
    if (length < params.allowed_length) continue;
    const Token next = tokens[tokens.size() - shift];
    if (holds_breaker(params.breakers.get(), next)) continue;
    if (next >= std::ssize(longest)) longest.resize(next + 1, -1);
    if (longest[next] < 0) penalties.push_back({.token = next});
    longest[next] = std::max(longest[next], length);
  }
  sort_penalties(scratch);
  int known_length = -1;
  float known_penalty = 0;
  for (LogitAdjustment& penalty : penalties) {
    const int length = std::exchange(longest[penalty.token], -1);
    if (std::exchange(known_length, length) != length) known_penalty = dry_penalty(params, length);
    penalty.offset = -known_penalty;
  }
  return penalties;
}

}  // namespace ternd
