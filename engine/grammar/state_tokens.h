#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/grammar/automaton.h"
#include "engine/grammar/byte_trie.h"
#include "engine/grammar/token_mask.h"

namespace ternd::grammar {

// What every token does from one state of an automaton whose accepting states have no edges. Most
// tokens stay within it, whatever surrounds it; only those that leave depend on the grammar.
class StateTokens {
 public:
  struct Exit {
    Token token;
    int32_t bytes;  // how many of the token's bytes the automaton reads
    int32_t weight;
  };

  // The entries' ids are tokens below `vocabulary`.
  StateTokens(const Automaton& automaton, Automaton::State state,
              std::span<const ByteTrie::Entry> tokens, int vocabulary);

  void add_staying(int32_t max_weight, TokenMask& mask) const;

  // The bytes that are left of each leaving token. The ids are for exit().
  const ByteTrie& remainders() const { return remainders_; }
  const Exit& exit(int32_t id) const { return exits_[id]; }

 private:
  // The tokens up to one weight that stay in the automaton: one of `masks_` and a range of `rest_`.
  struct Level {
    int32_t mask;
    int32_t rest_begin;
    int32_t rest_end;
  };

  void build_levels(const std::vector<std::vector<Token>>& by_weight, int vocabulary);

  std::vector<Level> levels_;  // by weight
  std::vector<TokenMask> masks_;
  std::vector<Token> rest_;
  std::vector<Exit> exits_;
  ByteTrie remainders_;
};

}  // namespace ternd::grammar
