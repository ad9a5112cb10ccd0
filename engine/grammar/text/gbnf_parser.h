#pragma once

#include <string_view>

#include "engine/grammar/text/expressions.h"

namespace ternd::grammar {

// Reads llama.cpp's notation, and returns the rule `root`. Throws an Error that names the place.
ExprId parse_gbnf(std::string_view source, Expressions& pool);

}  // namespace ternd::grammar
