#include "engine/grammar/state_tokens.h"

#include <utility>

namespace ternd::grammar {
namespace {

// Setting this many bits takes about as long as merging one mask.
constexpr size_t kMaxLooseTokens = 1024;

}  // namespace

StateTokens::StateTokens(const Automaton& automaton, Automaton::State state,
                         std::span<const ByteTrie::Entry> tokens, int vocabulary) {
  std::vector<std::vector<Token>> staying(1);
  std::vector<ByteTrie::Entry> remainders;
  for (const auto& [text, token] : tokens) {
    Exit progress{token, 0, 0};
    Automaton::State at = state;
    while (progress.bytes < std::ssize(text) && !automaton.accepts(at)) {
      const Automaton::Edge* edge = automaton.find(at, text[progress.bytes]);
      if (edge == nullptr) break;
      at = edge->target;
      progress.weight += edge->weight;
      ++progress.bytes;
    }
    if (automaton.accepts(at)) {
      remainders.push_back({text.substr(progress.bytes), static_cast<int32_t>(exits_.size())});
      exits_.push_back(progress);
    } else if (progress.bytes == std::ssize(text)) {
      if (progress.weight >= std::ssize(staying)) staying.resize(progress.weight + 1);
      staying[progress.weight].push_back(token);
    }
  }
  remainders_ = ByteTrie(std::move(remainders));
  build_levels(staying, vocabulary);
}

void StateTokens::build_levels(const std::vector<std::vector<Token>>& by_weight, int vocabulary) {
  TokenMask all(vocabulary);
  Level level{.mask = -1, .rest_begin = 0, .rest_end = 0};
  for (const std::vector<Token>& tokens : by_weight) {
    all.add(tokens);
    if (rest_.size() - level.rest_begin + tokens.size() > kMaxLooseTokens) {
      level.mask = static_cast<int32_t>(masks_.size());
      level.rest_begin = level.rest_end;
      masks_.push_back(all);
    } else {
      rest_.insert(rest_.end(), tokens.begin(), tokens.end());
      level.rest_end = static_cast<int32_t>(rest_.size());
    }
    levels_.push_back(level);
  }
}

void StateTokens::add_staying(int32_t max_weight, TokenMask& mask) const {
  const Level& level = levels_[std::min<size_t>(max_weight, levels_.size() - 1)];
  if (level.mask >= 0) mask.add(masks_[level.mask]);
  mask.add(std::span(rest_).subspan(level.rest_begin, level.rest_end - level.rest_begin));
}

}  // namespace ternd::grammar
