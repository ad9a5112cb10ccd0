#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ternd {

// Text from a file, made fit for one line of a terminal: control characters become escapes, and
// what exceeds `max_bytes` becomes "...".
std::string excerpt(std::string_view text, size_t max_bytes = 100);

// An excerpt between single quotes.
std::string quote(std::string_view text);

}  // namespace ternd
