#pragma once

#include <memory>

#include "engine/grammar/grammar.h"
#include "engine/grammar/token_index.h"
#include "engine/interface/constraint.h"

namespace ternd::grammar {

// Allows a text that `root` matches, and then only end tokens. `root` must be viable.
std::shared_ptr<const Constraint> make_constraint(Grammar grammar, NodeId root,
                                                  std::shared_ptr<const TokenIndex> index);

}  // namespace ternd::grammar
