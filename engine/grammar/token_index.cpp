#include "engine/grammar/token_index.h"

#include <algorithm>
#include <utility>

namespace ternd::grammar {
namespace {

constexpr size_t kLongestToken = 512;  // bounds the depth of a search

}  // namespace

TokenIndex::TokenIndex(Tokenizer tokenizer, const std::vector<std::string_view>& tags,
                       const std::vector<AutomatonPtr>& broad)
    : tokenizer_(std::move(tokenizer)), roles_(tokenizer_.size(), Role::kUnusable) {
  for (const Token token : tokenizer_.end_tokens()) roles_[token] = Role::kEnd;
  for (Token token = 0; token < tokenizer_.size(); ++token) {
    const std::string_view piece = tokenizer_.piece(token);
    if (roles_[token] == Role::kEnd || piece.empty() || piece.size() > kLongestToken) continue;
    if (!tokenizer_.is_control(token)) {
      roles_[token] = Role::kText;
      texts_.push_back({piece, token});
    } else if (std::find(tags.begin(), tags.end(), piece) != tags.end()) {
      roles_[token] = Role::kTag;
      tag_tokens_.push_back(token);
    }
  }
  trie_ = ByteTrie(texts_);
  for (const AutomatonPtr& automaton : broad) {
    broad_.push_back({automaton, std::make_unique<LazyTokens[]>(automaton->size())});
    tokens_from(*automaton, 0);
  }
}

const StateTokens* TokenIndex::tokens_from(const Automaton& automaton,
                                           Automaton::State state) const {
  for (const Broad& broad : broad_) {
    if (broad.automaton.get() != &automaton) continue;
    LazyTokens& lazy = broad.states[state];
    std::call_once(lazy.made,
                   [&] { lazy.tokens.emplace(automaton, state, texts_, tokenizer_.size()); });
    return &*lazy.tokens;
  }
  return nullptr;
}

}  // namespace ternd::grammar
