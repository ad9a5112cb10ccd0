#pragma once

#include <vector>

#include "server/api/completion.h"
#include "server/api/field.h"

namespace ternd::api {

// How many prompts a field holds, as `parse_raw_prompts` reads it.
size_t count_raw_prompts(const Field& field);

// Reads a text, an array of token ids, or an array of either. Throws an ApiError, also if one is
// empty.
std::vector<RawPrompt> parse_raw_prompts(const Field& field, int vocabulary);

// Throws an ApiError that names `field`, or `logit_bias`, if a request with this many prompts would
// give too many choices.
void check_choice_count(const Field& body, const Field& field, size_t prompts,
                        const CompletionRequest& request);

}  // namespace ternd::api
