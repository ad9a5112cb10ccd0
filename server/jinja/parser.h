#pragma once

#include <string_view>

#include "server/jinja/syntax.h"

namespace ternd::jinja {

// Throws an Error that gives the line.
Block parse(std::string_view source);

}  // namespace ternd::jinja
