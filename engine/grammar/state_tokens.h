#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/grammar/automaton.h"
#include "engine/grammar/byte_trie.h"
#include "engine/grammar/tokens_by_weight.h"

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

  const TokensByWeight& staying() const { return staying_; }

  // The bytes that are left of each leaving token. The ids are for exit().
  const ByteTrie& remainders() const { return remainders_; }
  const Exit& exit(int32_t id) const { return exits_[id]; }

 private:
  TokensByWeight staying_;
  std::vector<Exit> exits_;
  ByteTrie remainders_;
};

}  // namespace ternd::grammar
