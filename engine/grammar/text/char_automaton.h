#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/grammar/grammar.h"
#include "engine/grammar/text/work_budget.h"

namespace ternd::grammar {

// A deterministic automaton over code points, which starts in state 0. In those that the functions
// below return, an accepting state can be reached from wherever an edge leads.
struct CharAutomaton {
  using State = int32_t;
  static constexpr State kRefused = -1;

  struct Edge {
    char32_t first;
    char32_t last;
    State target;
  };

  struct Entry {
    std::vector<Edge> edges;  // sorted
    bool accepts = false;
  };

  State size() const { return static_cast<State>(states.size()); }

  // The edge must come after all that the state has.
  void add_edge(State from, Edge edge);

  State next(State state, char32_t code) const;
  bool accepts(std::string_view text) const;

  // The length of the shortest text that it accepts, if there is any.
  std::optional<int32_t> shortest() const;

  std::vector<Entry> states = std::vector<Entry>(1);
};

// What a WorkBudget is charged for a state and for an edge, at each stage that makes one.
inline constexpr size_t kCostOfState = 128;
inline constexpr size_t kCostOfEdge = 24;

CharAutomaton without_dead_ends(const CharAutomaton& automaton);
CharAutomaton texts_of_length(Bounds length, WorkBudget& budget);
CharAutomaton intersection(const CharAutomaton& a, const CharAutomaton& b, WorkBudget& budget);
CharAutomaton complement(const CharAutomaton& automaton, WorkBudget& budget);

// Accepts any number of the automaton's texts, and is in state 0 exactly between them. Returns
// nothing if one of those texts begins with another.
std::optional<CharAutomaton> any_number_of(const CharAutomaton& automaton);

}  // namespace ternd::grammar
