#pragma once

#include <string_view>

#include "engine/grammar/grammar.h"

namespace ternd::grammar {

// Strings of one of JSON Schema's formats, without quotes. None needs an escape.
struct StringFormat {
  std::string_view name;
  Bounds length;
  NodeId (*add)(Grammar& grammar);
};

// Returns null for a format that is not known.
const StringFormat* find_string_format(std::string_view name);

}  // namespace ternd::grammar
