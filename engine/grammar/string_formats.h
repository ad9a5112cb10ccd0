#pragma once

#include <string_view>

#include "engine/grammar/text/pattern.h"

namespace ternd::grammar {

// The strings that are written for one of JSON Schema's formats. Their length is bounded. Returns
// null for a format that is not known.
const Pattern* find_string_format(std::string_view name);

}  // namespace ternd::grammar
