#pragma once

#include "server/api/completion.h"
#include "server/api/field.h"
#include "server/api/openai/dialect.h"

namespace ternd::api::anthropic {

// Of /v1/messages and /v1/messages/count_tokens. Throws an ApiError.
CompletionRequest parse_request(const Field& body, const openai::RequestDefaults& defaults);

}  // namespace ternd::api::anthropic
