#pragma once

#include "server/jinja/arguments.h"
#include "server/jinja/value.h"

namespace ternd::jinja {

// Python's `pattern % operand` and `pattern.format(arguments)`.
Text format_percent(const Text& pattern, const Value& operand);
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace ternd::jinja
