#include "engine/grammar/state_tokens.h"

#include <utility>

namespace ternd::grammar {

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
  staying_ = TokensByWeight(staying, vocabulary);
}

}  // namespace ternd::grammar
