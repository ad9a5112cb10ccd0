#pragma once

#include <span>

#include "engine/grammar/grammar.h"
#include "server/reply/constraints/call_grammar.h"
#include "server/reply/constraints/reply_grammar.h"

namespace ternd::constraints {

// Matches a reply in channels (see tags.h): any reasoning, and then one call or the answer.
// `limited_answer` counts only if the plan limits the answer.
grammar::NodeId add_channel_reply(const ReplyPlan& plan,
                                  std::span<const CallGrammar::Callable> tools,
                                  grammar::NodeId limited_answer, grammar::Grammar& grammar);

}  // namespace ternd::constraints
