#pragma once

#include <span>
#include <vector>

#include "engine/grammar/grammar.h"
#include "engine/grammar/text/work_budget.h"

namespace ternd::grammar {

// One of a grammar's expressions, less the empty text, described by how it can begin.
struct Symbol {
  static constexpr NodeId kNone = -1;

  struct Corner {
    int32_t first;  // a symbol
    NodeId rest;    // what follows it, which is never the empty text; or kNone
  };

  std::vector<Corner> corners;
  NodeId lexeme = kNone;  // in place of corners
  NodeId goal = kNone;    // if set, a node with no alternatives yet, which is to match the symbol
};

// Fills in the goals by the left-corner transform: a goal reads a lexeme first, and only then
// decides which symbols have begun. So none is left-recursive, and alternatives that begin with the
// same symbol read it once.
void add_goals(std::span<const Symbol> symbols, Grammar& grammar, WorkBudget& budget);

}  // namespace ternd::grammar
