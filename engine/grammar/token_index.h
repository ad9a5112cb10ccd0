#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/grammar/automaton.h"
#include "engine/grammar/byte_trie.h"
#include "engine/grammar/state_table.h"
#include "engine/grammar/state_tokens.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd::grammar {

// A vocabulary, arranged for finding the tokens that a grammar allows. Safe to use from many
// threads.
class TokenIndex {
 public:
  enum class Role : uint8_t { kUnusable, kText, kTag, kEnd };

  // Of the control tokens, only those that end a reply or spell one of `tags` are usable. A `broad`
  // automaton accepts much of the vocabulary, so its states' tokens are computed once and kept. Its
  // accepting states must have no edges.
  TokenIndex(Tokenizer tokenizer, const std::vector<std::string_view>& tags,
             const std::vector<AutomatonPtr>& broad);

  const Tokenizer& tokenizer() const { return tokenizer_; }
  Role role(Token token) const {
    return token >= 0 && token < std::ssize(roles_) ? roles_[token] : Role::kUnusable;
  }
  std::span<const Token> tag_tokens() const { return tag_tokens_; }

  // All text tokens. The first group has no lead. A mark that many tokens begin with, as the space
  // is, leads a group of its own.
  std::span<const TokenGroup> groups() const { return groups_; }
  bool has_lead(std::string_view text) const {
    return text.size() > 1 && leads_.has(static_cast<uint8_t>(text[0]));
  }
  TableCache& tables() const { return tables_; }

  bool is_broad(const Automaton& automaton) const;

  // Returns null unless the automaton is broad. The first call for any state but its start reads
  // the whole vocabulary.
  const StateTokens* tokens_from(const Automaton& automaton, Automaton::State state) const;

 private:
  struct LazyTokens {
    std::once_flag made;
    std::optional<StateTokens> tokens;
  };

  struct Broad {
    AutomatonPtr automaton;
    std::unique_ptr<LazyTokens[]> states;
  };

  void make_groups();

  Tokenizer tokenizer_;
  std::vector<Role> roles_;
  std::vector<ByteTrie::Entry> texts_;
  std::vector<Token> tag_tokens_;
  ByteSet leads_;
  std::vector<TokenGroup> groups_;
  mutable TableCache tables_;
  std::vector<Broad> broad_;
};

}  // namespace ternd::grammar
