#pragma once

#include <string_view>

#include "engine/grammar/text/expressions.h"

namespace ternd::grammar {

// Reads the part of Lark that OpenAI's custom tools take, and returns what the whole text must
// match. Throws an Error that names the place.
ExprId parse_lark(std::string_view source, Expressions& pool);

}  // namespace ternd::grammar
