#pragma once

#include <span>

#include "server/api/completion.h"
#include "server/api/prompt.h"
#include "server/request_limits.h"

namespace ternd::api {

// Throws an ApiError if the request's tools and schema are too large.
void check_schema_size(const CompletionRequest& request, const RequestLimits& limits);

// The most tokens for each choice. A reply that is not streamed is built in memory, so its
// log-probabilities are bounded: a request that is sure to have more gets an ApiError, and any
// other the longest length that fits, since clients set lengths that their answers never reach.
int tokens_allowed(const CompletionRequest& request, std::span<const Prompt> prompts, int context,
                   const RequestLimits& limits);

}  // namespace ternd::api
