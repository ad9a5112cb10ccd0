#pragma once

#include <string_view>

#include "engine/grammar/text/expressions.h"

namespace ternd::grammar {

enum class RegexUse {
  // A schema's pattern. Where ECMA-262 and Python's re.ASCII differ on a character, as they do for
  // \s and the dot, it is allowed only if both allow it.
  kSearch,
  kWholeText,
  kTerminal,  // part of a grammar: it has no look-ahead, and anchors only at its ends
};

// `flags` are letters such as those of (?is). Throws an Error that names what cannot be read.
ExprId parse_regex(std::string_view source, RegexUse use, Expressions& pool,
                   std::string_view flags = "");

}  // namespace ternd::grammar
