#pragma once

// OpenAI's Responses API: /v1/responses, with nothing stored between requests. This folder reads
// its input items and tools into a CompletionRequest, and writes events as its output items.

#include <memory>
#include <string_view>

#include "server/api/common_fields.h"
#include "server/api/encoder.h"
#include "server/api/post.h"
#include "server/api/responses/tool_set.h"

namespace ternd::api::responses {

http::Reply post_responses(const Post& post);

// Ends a stream that has sent only keep-alives, while it waited for its model.
std::string early_failure(const ApiError& error);
inline constexpr StreamForm kStream{.failure = early_failure};

struct Request {
  CompletionRequest completion;
  ToolSet tools;
  boost::json::object settings;  // the fields that a response repeats
};

// Throws an ApiError.
Request parse_request(const Field& body, const RequestDefaults& defaults);

// `tools` and `settings` come from the Request.
std::unique_ptr<Encoder> make_encoder(std::string_view model_name, ToolSet tools,
                                      boost::json::object settings);

}  // namespace ternd::api::responses
