#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/api/completion.h"
#include "server/api/field.h"
#include "server/models/served_model.h"

namespace ternd::api {

// What the model and the server's settings contribute to the reading of a request.
struct RequestDefaults {
  SamplingParams sampling;
  boost::json::object template_kwargs;
  int vocabulary = 0;
  const Tokenizer* tokenizer = nullptr;  // for fields that name tokens by their text
  ReplyDefaults reply;
  bool takes_negative_temperature = false;        // as 0, like llama-server's own routes
  const PictureFormat* picture_format = nullptr;  // null if the model has no projector
  RequestLimits limits;

  PictureReader picture_reader() const { return {picture_format, limits}; }
};

inline RequestDefaults request_defaults(const ServedModel& model,
                                        const RequestLimits& limits = {}) {
  return {.sampling = model.sampling,
          .template_kwargs = model.template_kwargs,
          .vocabulary = model.tokenizer.size(),
          .tokenizer = &model.tokenizer,
          .reply = model.reply,
          .picture_format = model.picture_format,
          .limits = limits};
}

// How one route differs in the fields that all routes have.
struct RouteFields {
  std::vector<std::string_view> max_tokens_names;  // the first that is set wins
  int default_max_tokens = kNoTokenLimit;
  int least_max_tokens = 0;
  std::vector<std::string_view> refused;  // fields that only other routes honour
  // Which of `n_probs`, `post_sampling_probs` and `return_tokens` it honours.
  std::vector<std::string_view> reports;
};

// Reads what every generating route takes: sampling, the limit on tokens, `n`, `stop`, `stream`,
// the constraints and the cache's fields. Throws an ApiError.
CompletionRequest parse_common_fields(const Field& body, const RequestDefaults& defaults,
                                      const RouteFields& route);

// Makes the conversation, with the pictures that were read for it, the request's input.
void set_conversation(Conversation conversation, const PictureReader& pictures,
                      CompletionRequest& request);

std::string parse_cache_salt(const Field& body);

}  // namespace ternd::api
