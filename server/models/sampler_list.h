#pragma once

// llama-server lets a list name the samplers that run, and their order. Ours run in one order, so a
// list can only leave some out. It is kept as llama-server's letters, one for each sampler.

#include <optional>
#include <string>
#include <string_view>

#include "engine/interface/sampling_params.h"

namespace ternd {

// These give nothing for a sampler that ternd lacks.
std::optional<char> sampler_letter(std::string_view word);
std::optional<std::string_view> sampler_word(char letter);

// For messages: "the order is penalties, dry, ...".
std::string sampler_order();

// Whether the list has our order. A rarer sampler that is off may stand anywhere.
bool is_in_sampler_order(std::string_view letters, const SamplingParams& params);

// Turns off the samplers that the list leaves out, unless it is empty.
void keep_listed_samplers(std::string_view letters, SamplingParams& params);

}  // namespace ternd
