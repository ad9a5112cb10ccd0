#pragma once

// OpenAI's Responses API: /v1/responses. This folder reads its input items and tools into a
// CompletionRequest, writes events as its output items, and stores finished responses.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/api/common_fields.h"
#include "server/api/encoder.h"
#include "server/api/post.h"
#include "server/api/responses/history.h"
#include "server/api/responses/tool_set.h"

namespace ternd::api::responses {

http::Reply post_responses(const Post& post);
http::Reply post_input_tokens(const Post& post);
http::Response get_response(const Call& call);
http::Response delete_response(const Call& call);

// Ends a stream that has sent only keep-alives, while it waited for its model.
std::string early_failure(const ApiError& error);
inline constexpr StreamForm kStream{.failure = early_failure};

struct Request {
  CompletionRequest completion;
  ToolSet tools;
  boost::json::object settings;  // the fields that a response repeats
};

// Throws an ApiError.
Request parse_request(const Field& body, const RequestDefaults& defaults,
                      const History& history = {});

// Stores a finished response, and gives whether it could.
using Keeper = std::function<bool(const boost::json::object& response)>;

// `tools` and `settings` come from the Request. With no `keeper`, nothing is stored. `suffix` ends
// each id.
std::unique_ptr<Encoder> make_encoder(std::string_view model_name, ToolSet tools,
                                      boost::json::object settings, Keeper keeper = nullptr,
                                      std::string suffix = {});

}  // namespace ternd::api::responses
