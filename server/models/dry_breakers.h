#pragma once

#include <memory>
#include <span>
#include <string>

#include "engine/interface/sampling_params.h"
#include "engine/tokenizer/tokenizer.h"

namespace ternd {

// Throws an Error, which completes a sentence about the list, if it is too long or a text is.
void check_dry_breakers(std::span<const std::string> texts);

// Finds the tokens that hold each text, or that begin it, in one pass over the vocabulary. An empty
// text breaks nothing.
std::shared_ptr<const DryBreakers> find_dry_breakers(std::span<const std::string> texts,
                                                     const Tokenizer& tokenizer);

}  // namespace ternd
