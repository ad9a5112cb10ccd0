#include "server/api/openai/dialect.h"

#include "server/api/completion_reply.h"
#include "server/api/llama/dialect.h"

namespace ternd::api::openai {
namespace {

bool includes_usage(const Field& body) {
  return body["stream_options"]["include_usage"].boolean_or(false);
}

}  // namespace

http::Reply post_chat_completions(const Post& post) {
  const ServedModel& model = post.model();
  const CompletionRequest request =
      parse_chat_request(post.body, request_defaults(model, post.service.limits));
  return start_completion(request, make_chat_encoder(model, includes_usage(post.body)), post);
}

http::Reply post_completions(const Post& post) {
  const ServedModel& model = post.model();
  CompletionRequest request =
      parse_text_request(post.body, request_defaults(model, post.service.limits));
  if (!post.body["suffix"].string_or("").empty()) llama::add_suffix(post.body, model, request);
  return start_completion(request, make_text_encoder(model, includes_usage(post.body)), post);
}

http::Reply post_fim_completions(const Post& post) {
  const ServedModel& model = post.model();
  CompletionRequest request =
      parse_text_request(post.body, request_defaults(model, post.service.limits), kNoTokenLimit);
  llama::add_suffix(post.body, model, request);
  return start_completion(request, make_fim_encoder(model, includes_usage(post.body)), post);
}

}  // namespace ternd::api::openai
