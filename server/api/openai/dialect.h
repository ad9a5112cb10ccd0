#pragma once

#include <boost/json/object.hpp>

#include "server/api/completion.h"
#include "server/api/field.h"

namespace ternd::api::openai {

inline constexpr int kDefaultTextTokens = 16;  // as OpenAI's

// What a request is read against.
struct RequestDefaults {
  SamplingParams sampling;
  boost::json::object template_kwargs;
  int vocabulary = 0;
};

// What every route takes under the same names: sampling, `n`, `stop`, `stream` and the cache's.
CompletionRequest parse_shared_fields(const Field& body, const RequestDefaults& defaults);

// Of /v1/chat/completions and /v1/completions. Both throw an ApiError.
CompletionRequest parse_chat_request(const Field& body, const RequestDefaults& defaults);
CompletionRequest parse_text_request(const Field& body, const RequestDefaults& defaults,
                                     int default_tokens = kDefaultTextTokens);

}  // namespace ternd::api::openai
