#include "server/api/anthropic/dialect.h"

#include "server/api/completion_reply.h"
#include "server/api/prompt.h"

namespace ternd::api::anthropic {

std::string early_failure(const ApiError& error) { return make_encoder("")->failure(error); }

http::Reply post_messages(const Post& post) {
  const ServedModel& model = post.model();
  const CompletionRequest request =
      parse_request(post.body, request_defaults(model, post.service.limits));
  return start_completion(request, make_encoder(model.name), post);
}

http::Reply post_count_tokens(const Post& post) {
  const ServedModel& model = post.model();
  const CompletionRequest request =
      parse_request(post.body, request_defaults(model, post.service.limits));
  const ChatPrompt prompt = render_conversation(std::get<Conversation>(request.input),
                                                model.chat_template, request.input_field);
  return json_response({{"input_tokens", prompt.tokens.size()}});
}

http::Response get_hello(const Call& /*call*/) { return {.body = "{}"}; }

}  // namespace ternd::api::anthropic
