#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "engine/grammar/byte_trie.h"
#include "engine/grammar/grammar.h"
#include "engine/grammar/tokens_by_weight.h"

namespace ternd::grammar {

struct ByteSet {
  void add(int first, int last);
  bool has(uint8_t byte) const { return (words[byte / 64] >> byte % 64 & 1) != 0; }
  bool meets(const ByteSet& other) const;

  std::array<uint64_t, 4> words{};
};

// What the tokens of one trie do from one state of any automaton, given the bytes that can follow
// it. Unlike StateTokens, it is quick to make, and takes longer to use.
struct StateTable {
  // The automaton accepts the bytes before this node's, and this one can follow it.
  struct Exit {
    const ByteTrie::Node* node;
    int32_t weight;
  };

  StateTable(const Automaton& automaton, Automaton::State state, const ByteSet& follow,
             const ByteTrie& trie, int vocabulary);

  const ByteTrie* tokens;
  // A token's weight here includes what it adds to the distance from the end.
  TokensByWeight staying;
  std::vector<Exit> exits;  // the nearest to the root first
  int64_t work = 0;         // the steps that making it took
};

// Tokens with the same first byte or none in particular, less that byte.
struct TokenGroup {
  static constexpr int kNoLead = -1;
  static constexpr size_t kShortBytes = 24;

  int lead = kNoLead;
  ByteTrie short_tokens;
  ByteTrie long_tokens;
  ByteSet first_bytes;
};

// Keeps the tables of requests' own automata, in bounded memory. States whose next few bytes look
// alike, as most of those of .{0,500} do, share the table of short tokens, even between the
// grammars of one tenant. No result depends on what is kept. Safe to use from many threads.
class TableCache {
 public:
  struct Owner {
    std::string tenant;
    uint64_t grammar;  // differs for each grammar
  };

  struct Tables {
    std::array<std::shared_ptr<const StateTable>, 2> of_tries;
    int64_t work;  // the steps that making them would take now, were nothing kept
  };

  explicit TableCache(int vocabulary) : vocabulary_(vocabulary) {}

  Tables find(const Owner& owner, const Automaton& automaton, Automaton::State state,
              const ByteSet& follow, const TokenGroup& group);

 private:
  // States with the same number have the same tables.
  struct Numbers {
    uint64_t for_short;
    uint64_t for_long;
    int64_t work;
  };

  Numbers numbers_of(const Owner& owner, const Automaton& automaton, Automaton::State state);

  const int vocabulary_;
  std::mutex mutex_;
  std::map<std::tuple<uint64_t, const Automaton*, Automaton::State>, Numbers> by_state_;
  std::unordered_map<std::string, uint64_t> by_outlook_;
  std::map<std::tuple<uint64_t, const ByteTrie*, std::array<uint64_t, 4>>,
           std::shared_ptr<const StateTable>>
      tables_;
  uint64_t next_number_ = 0;
  size_t bytes_ = 0;
};

}  // namespace ternd::grammar
