#pragma once

// This folder decides which tokens may come next in a constrained reply. SchemaCompiler turns a
// JSON Schema into a Grammar, and text/ does so for other notations. Matcher follows a Grammar byte
// by byte, and make_constraint gives masks.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/grammar/automaton.h"

namespace ternd::grammar {

using NodeId = int32_t;

// Inclusive bounds on a length or a number of repetitions.
struct Bounds {
  static constexpr int32_t kNone = std::numeric_limits<int32_t>::max();

  int32_t min = 0;
  int32_t max = kNone;

  bool hold(int64_t count) const { return count >= min && count <= max; }
};

// A stretch of bytes that one automaton reads.
struct Lexeme {
  AutomatonPtr automaton;
  Bounds length;
  AutomatonPtr except;      // if set, the texts that it accepts are not allowed
  bool may_stop = false;    // the whole output may end anywhere in it
  bool takes_tags = false;  // a control token that spells a tag may start in it
  bool has_tables = false;  // its masks come from a TableCache; none of the three above is then set
};

// A context-free grammar whose lengths and repetitions are counted, so that its size does not
// depend on them. No node may reach itself, and no repeated node may end, without reading a byte.
class Grammar {
 public:
  enum class Kind : uint8_t { kLexeme, kSequence, kAnyOf, kRepeat, kDistinct };

  struct Node {
    Kind kind;
    std::vector<NodeId> children;
    Lexeme lexeme;
    Bounds repeats;
    int32_t missing = 0;  // how many more children must become viable before this node is

    // Whether some finite text matches it. Only such nodes are entered, so there is no dead end.
    bool is_viable() const { return missing <= 0; }
  };

  NodeId lexeme(Lexeme lexeme);
  NodeId text(std::string_view text);
  NodeId tag(std::string_view text);  // text that may also be a control token
  NodeId one_of(const std::vector<std::string>& texts);
  NodeId sequence(std::vector<NodeId> parts);
  NodeId any_of(std::vector<NodeId> alternatives);
  NodeId optional(NodeId node) { return any_of({node, sequence({})}); }
  NodeId repeat(NodeId node, Bounds repeats);
  // Different ones of the items, in any order, with the separator between them. All must be viable.
  // `count.min` is at least 1.
  NodeId distinct(std::vector<NodeId> items, NodeId separator, Bounds count);

  // This node matches nothing until it is given alternatives, which lets a grammar be recursive.
  NodeId never() { return any_of({}); }
  void add_alternative(NodeId parent, NodeId alternative);

  const Node& operator[](NodeId id) const { return nodes_[id]; }

  // An estimate of the grammar's size, in bytes.
  size_t memory() const;

 private:
  NodeId add(Node node);
  void track_viability(NodeId parent, NodeId child);

  std::vector<Node> nodes_;
  std::vector<std::vector<NodeId>> waiting_;  // by node, the parents to tell once it is viable
  std::unordered_map<std::string, NodeId> texts_;
  size_t automaton_bytes_ = 0;
};

}  // namespace ternd::grammar
