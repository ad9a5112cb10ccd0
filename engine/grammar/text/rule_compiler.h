#pragma once

#include "engine/grammar/grammar.h"
#include "engine/grammar/text/text_form.h"
#include "engine/grammar/text/work_budget.h"
#include "engine/grammar/text_grammar.h"

namespace ternd::grammar {

// Matches the texts of `source`, written in `form`. The form's markup is kept out of each regular
// part of the grammar, which for most grammars is the whole. Throws an Error if the source cannot
// be read, is too large, or matches no text.
NodeId add_text_grammar(const TextGrammar& source, const TextForm& form, Grammar& grammar,
                        WorkBudget& budget);

}  // namespace ternd::grammar
