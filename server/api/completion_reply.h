#pragma once

#include <memory>

#include "server/api/completion.h"
#include "server/api/encoder.h"
#include "server/api/post.h"
#include "server/http/handler.h"

namespace ternd::api {

// Submits the request, and gives its reply, streamed or whole. Throws an ApiError before any byte
// is sent, so that a refusal keeps its status.
http::Reply start_completion(const CompletionRequest& request, std::unique_ptr<Encoder> encoder,
                             const Post& post);

}  // namespace ternd::api
