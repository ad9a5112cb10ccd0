#include "engine/grammar/token_index.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>

namespace ternd::grammar {
namespace {

constexpr size_t kLongestToken = 512;  // bounds the depth of a search

}  // namespace

TokenIndex::TokenIndex(Tokenizer tokenizer, const std::vector<std::string_view>& tags,
                       const std::vector<AutomatonPtr>& broad)
    : tokenizer_(std::move(tokenizer)),
      roles_(tokenizer_.size(), Role::kUnusable),
      tables_(tokenizer_.size()) {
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
  make_groups();
  for (const AutomatonPtr& automaton : broad) {
    broad_.push_back({automaton, std::make_unique<LazyTokens[]>(automaton->size())});
    tokens_from(*automaton, 0);
  }
}

void TokenIndex::make_groups() {
  std::array<size_t, 256> counts{};
  for (const auto& [text, token] : texts_) ++counts[static_cast<uint8_t>(text[0])];
  const size_t many = std::max<size_t>(texts_.size() / 1000, 16);
  for (int byte = 0; byte < 0x80; ++byte) {
    if (std::isalnum(byte) == 0 && counts[byte] > many) leads_.add(byte, byte);
  }
  std::map<int, std::array<std::vector<ByteTrie::Entry>, 2>> by_lead;  // short, and then long
  by_lead.try_emplace(TokenGroup::kNoLead);
  for (const auto& [text, token] : texts_) {
    const int lead = has_lead(text) ? static_cast<uint8_t>(text[0]) : TokenGroup::kNoLead;
    const std::string_view rest = text.substr(has_lead(text) ? 1 : 0);
    by_lead[lead][rest.size() > TokenGroup::kShortBytes ? 1 : 0].push_back({rest, token});
  }
  for (auto& [lead, entries] : by_lead) {
    TokenGroup group{lead, ByteTrie(std::move(entries[0])), ByteTrie(std::move(entries[1]))};
    for (const ByteTrie* trie : {&group.short_tokens, &group.long_tokens}) {
      for (const auto& node : trie->children(trie->root()))
        group.first_bytes.add(node.byte, node.byte);
    }
    groups_.push_back(std::move(group));
  }
}

bool TokenIndex::is_broad(const Automaton& automaton) const {
  return std::any_of(broad_.begin(), broad_.end(),
                     [&](const Broad& broad) { return broad.automaton.get() == &automaton; });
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
