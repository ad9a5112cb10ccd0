#pragma once

#include <vector>

#include "engine/grammar/grammar.h"

namespace ternd::grammar {

// Merges the alternatives that begin with the same nodes, without changing what they match. A
// matcher then reads the start of a thousand similar objects once, and not a thousand times.
std::vector<NodeId> share_common_starts(Grammar& grammar, const std::vector<NodeId>& alternatives);

}  // namespace ternd::grammar
