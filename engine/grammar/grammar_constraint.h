#pragma once

#include <memory>
#include <string_view>

#include "engine/grammar/grammar.h"
#include "engine/grammar/token_index.h"
#include "engine/interface/constraint.h"

namespace ternd::grammar {

// Allows the rest of a text that `root` matches and that starts with `written`, and then only end
// tokens. `root` must be viable. Only one tenant's constraints share tables. Throws an Error if no
// such text starts with `written`.
std::shared_ptr<const Constraint> make_constraint(Grammar grammar, NodeId root,
                                                  std::shared_ptr<const TokenIndex> index,
                                                  std::string_view tenant = "",
                                                  std::string_view written = "");

}  // namespace ternd::grammar
