#pragma once

#include <string>

#include "server/jinja/value.h"

namespace ternd::jinja {

// Python's str(), in which an undefined value is empty, and its repr().
void append_str(Text& out, const Value& value);
void append_repr(Text& out, const Value& value);

// str() as a value. A string is returned as it is.
Value to_string(const Value& value);

// The string that Python's `markupsafe.escape` gives.
Value to_markup(const Value& value);

// Python's repr() of a float, or the digits of a wide number.
std::string spell_float(const Value& number);

}  // namespace ternd::jinja
