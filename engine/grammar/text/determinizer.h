#pragma once

#include "engine/grammar/text/char_automaton.h"
#include "engine/grammar/text/expressions.h"

namespace ternd::grammar {

enum class Matching { kWholeText, kAnywhere };

// Accepts the texts that match `root`, which must not reach itself.
CharAutomaton determinize(const Expressions& pool, ExprId root, Matching matching,
                          WorkBudget& budget);

}  // namespace ternd::grammar
