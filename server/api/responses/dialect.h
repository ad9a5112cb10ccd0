#pragma once

#include <boost/json/object.hpp>

#include "server/api/completion.h"
#include "server/api/field.h"
#include "server/api/openai/dialect.h"
#include "server/api/responses/tool_set.h"

namespace ternd::api::responses {

struct Request {
  CompletionRequest completion;
  ToolSet tools;
  boost::json::object settings;  // the fields that a response repeats
};

// Of /v1/responses. Throws an ApiError.
Request parse_request(const Field& body, const openai::RequestDefaults& defaults);

}  // namespace ternd::api::responses
