#pragma once

#include <memory>

#include "engine/grammar/token_index.h"
#include "engine/interface/constraint.h"
#include "server/reply/reply_format.h"

namespace ternd::constraints {

// Closes a block of reasoning once it holds `tokens` tokens, and otherwise allows what `inner`
// does, which may be null.
std::shared_ptr<const Constraint> limit_reasoning(std::shared_ptr<const Constraint> inner,
                                                  int tokens, const ReplyFormat& format,
                                                  const grammar::TokenIndex& index);

}  // namespace ternd::constraints
