#include "server/api/responses/dialect.h"

#include "server/api/completion_reply.h"

namespace ternd::api::responses {

std::string early_failure(const ApiError& error) {
  const std::unique_ptr<Encoder> encoder = make_encoder("", {}, {});
  const std::string opening = encoder->first({});
  return opening + encoder->failure(error);
}

http::Reply post_responses(const Post& post) {
  const ServedModel& model = post.model();
  auto [request, tools, settings] = parse_request(post.body, request_defaults(model));
  return start_completion(request, make_encoder(model.name, std::move(tools), std::move(settings)),
                          post);
}

}  // namespace ternd::api::responses
