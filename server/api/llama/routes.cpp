#include "server/api/llama/dialect.h"

#include "server/api/completion_reply.h"

namespace ternd::api::llama {

http::Reply get_props(const Post& post) { return json_response(props_json(post.model())); }

http::Reply post_infill(const Post& post) {
  const ServedModel& model = post.model();
  const auto [request, drops_files] =
      parse_infill_request(post.body, request_defaults(model), model);
  return start_completion(request, make_infill_encoder(model, drops_files), post);
}

}  // namespace ternd::api::llama
