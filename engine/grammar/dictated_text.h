#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/grammar/matcher.h"
#include "engine/interface/constraint.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd::grammar {

// Does the work of ConstraintCursor::dictated, in bounded time. `readings` are those of `written`.
// Where JSON leaves the white space open, it is taken to be what the reply has used so far. The
// matcher is left as it was.
std::vector<DictatedToken> find_dictated(const Grammar& grammar, Matcher& matcher,
                                         std::span<const Reading> readings,
                                         std::string_view written, const Tokenizer& tokenizer);

}  // namespace ternd::grammar
