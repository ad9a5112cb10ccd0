#pragma once

// Anthropic's Messages API: /v1/messages and /v1/messages/count_tokens. This folder reads its
// requests into a CompletionRequest, and writes events and errors in its form.

#include <memory>
#include <string>

#include "server/api/common_fields.h"
#include "server/api/encoder.h"
#include "server/api/post.h"

namespace ternd::api::anthropic {

http::Reply post_messages(const Post& post);
http::Reply post_count_tokens(const Post& post);

// Claude Code opens its connection with this, and sends no key. A 401 would put a refused key in
// the log at each of its starts.
http::Response get_hello(const Call& call);

// Ends a stream that has sent only keep-alives, while it waited for its model.
std::string early_failure(const ApiError& error);
inline constexpr StreamForm kStream{.failure = early_failure};

// Throws an ApiError.
CompletionRequest parse_request(const Field& body, const RequestDefaults& defaults);

std::unique_ptr<Encoder> make_encoder(std::string model_name);

// The dialect's ErrorForm.
boost::json::object error_json(const ApiError& error);

}  // namespace ternd::api::anthropic
