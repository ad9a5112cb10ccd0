#include "server/api/llama/dialect.h"

#include <fmt/core.h>

#include "server/api/completion_reply.h"
#include "server/api/embedding.h"
#include "server/api/reply_bounds.h"

namespace ternd::api::llama {
namespace {

http::Reply start_native(NativeRequest request, const Post& post) {
  // The reply repeats the limit that applies.
  request.completion.max_tokens = capped_max_tokens(request.completion.max_tokens, post);
  return start_completion(request.completion, make_native_encoder(post.model(), request), post);
}

// Each vector is in a list, which llama-server makes longer for a model with no pooling.
std::string native_embeddings_text(const Embeddings& result) {
  std::string text = "[";
  for (size_t i = 0; i < result.vectors.size(); ++i) {
    text += fmt::format(R"({}{{"index":{},"embedding":[)", i > 0 ? "," : "", i);
    append_json_floats(result.vectors[i], text);
    text += "]}";
  }
  text += ']';
  return text;
}

std::string_view refusal_reason(std::string_view path) {
  const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
  if (has("/slots/")) return "prompts are cached with no saving or restoring";
  if (has("/lora-adapters")) return "merge the adapter into the model";
  if (has("/models/unload")) return "idle models unload when room is needed, or by idle_unload";
  return has("/audio/") ? "ternd reads no audio" : "change the settings, and reload the server";
}

}  // namespace

http::Reply post_completion(const Post& post) {
  return start_native(parse_completion_request(post.body, post.model()), post);
}

http::Reply post_infill(const Post& post) {
  return start_native(parse_infill_request(post.body, post.model()), post);
}

http::Reply post_embedding(const Post& post) {
  const Field input = post.body["input"].or_else(post.body["content"]);
  return start_embedding(parse_embedding_request(post.body, input, post.model()),
                         native_embeddings_text, post);
}

// The router has loaded it.
http::Reply post_load_model(const Post& /*post*/) { return json_response({{"success", true}}); }

http::Response get_lora_adapters(const Call& /*call*/) { return {.body = "[]"}; }

http::Response refuse_route(const Call& call) {
  throw ApiError(
      501, "not_supported",
      fmt::format("POST {} is not supported: {}.", call.head.path, refusal_reason(call.head.path)));
}

}  // namespace ternd::api::llama
