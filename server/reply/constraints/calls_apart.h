#pragma once

#include <memory>

#include "engine/grammar/token_index.h"
#include "engine/interface/constraint.h"
#include "server/reply/constraints/reply_grammar.h"

namespace ternd::constraints {

// Allows what `either` does, which is calls or an answer. But a reply that starts as a call does is
// read as one, and so must go on as `calls` allows, even if the answer's grammar allows any text.
std::shared_ptr<const Constraint> keep_calls_apart(std::shared_ptr<const Constraint> either,
                                                   std::shared_ptr<const Constraint> calls,
                                                   const ReplyPlan& plan,
                                                   const grammar::TokenIndex& index);

}  // namespace ternd::constraints
