#pragma once

#include <boost/json/value.hpp>

#include "engine/grammar/grammar.h"
#include "engine/grammar/schema_shape.h"
#include "server/reply/reply_format.h"

namespace ternd::constraints {

// Matches one tool's arguments: a JSON object, or else parameters, as the format's calls have them.
// Throws an Error if the policy refuses the schema, or if no arguments fit it. If `strings` is
// set, the arguments' strings must match it.
grammar::NodeId add_arguments(const boost::json::value& parameters, const ReplyFormat& format,
                              grammar::SchemaPolicy& policy, grammar::Grammar& grammar,
                              const TextGrammar* strings = nullptr);

}  // namespace ternd::constraints
