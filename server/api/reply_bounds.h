#pragma once

#include <span>

#include "server/api/completion.h"
#include "server/api/post.h"
#include "server/api/prompt.h"
#include "server/base/request_limits.h"

namespace ternd::api {

// Throws an ApiError if the request's tools and schema are too large.
void check_schema_size(const CompletionRequest& request, const RequestLimits& limits);

// A reply that is not streamed is built in memory, so its log-probabilities are bounded. Throws an
// ApiError if `count` of them, alternatives included, are too many.
void check_logprob_count(int64_t count, const RequestLimits& limits);

// Lowers a request's `max_tokens` to the server's and the tenant's limits.max_tokens.
int capped_max_tokens(int max_tokens, const Post& post);

// Returns the capped `max_tokens`, lowered to the point where check_logprob_count would fail
// anyway. Throws that ApiError at once if the request is sure to fail it. Other requests may start,
// since clients set lengths that their answers never reach.
int tokens_allowed(const CompletionRequest& request, std::span<const Prompt> prompts,
                   const Post& post);

}  // namespace ternd::api
