#pragma once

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
  AutomatonPtr except;      // if set, texts to leave out
  bool may_stop = false;    // the whole output may end anywhere in it
  bool takes_tags = false;  // a control token that spells a tag may start in it
};

// A context-free grammar whose lengths and repetitions are counted, so that its size does not
// depend on them. No node may reach itself, and no repeated node may end, without reading a byte.
class Grammar {
 public:
  enum class Kind : uint8_t { kLexeme, kSequence, kChoice, kRepeat };

  struct Node {
    Kind kind;
    std::vector<NodeId> children;
    Lexeme lexeme;
    Bounds repeats;
    int32_t missing = 0;  // children that must yet become viable before it does

    // Whether some finite text matches it. Only such nodes are entered, so there is no dead end.
    bool is_viable() const { return missing <= 0; }
  };

  NodeId lexeme(Lexeme lexeme);
  NodeId text(std::string_view text);
  NodeId tag(std::string_view text);  // text that may also be a control token
  NodeId one_of(const std::vector<std::string>& texts);
  NodeId sequence(std::vector<NodeId> parts);
  NodeId choice(std::vector<NodeId> alternatives);
  NodeId optional(NodeId node) { return choice({node, sequence({})}); }
  NodeId repeat(NodeId node, Bounds repeats);

  // It matches nothing until it is given alternatives, which is how a node comes to hold itself.
  NodeId never() { return choice({}); }
  void add_alternative(NodeId choice, NodeId alternative);

  const Node& operator[](NodeId id) const { return nodes_[id]; }

  // Roughly, in bytes.
  size_t memory() const;

 private:
  NodeId add(Node node);
  void await(NodeId parent, NodeId child);

  std::vector<Node> nodes_;
  std::vector<std::vector<NodeId>> waiting_;  // by node, the parents to tell once it is viable
  std::unordered_map<std::string, NodeId> texts_;
  size_t states_ = 0;
};

}  // namespace ternd::grammar
