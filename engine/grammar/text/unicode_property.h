#pragma once

#include <string_view>

#include "engine/grammar/text/char_set.h"
#include "engine/grammar/text/work_budget.h"

namespace ternd::grammar {

// The characters of \p{name}: a general category, a script or a binary property. Returns null for
// an unknown name.
const CharSet* find_unicode_property(std::string_view name, WorkBudget& budget);

}  // namespace ternd::grammar
