#include "server/api/ollama/dialect.h"

#include "server/api/embedding.h"

namespace ternd::api::ollama {
namespace {

namespace json = boost::json;

std::string embeddings_text(const Embeddings& result, const std::string& model,
                            http::Clock::time_point received) {
  json::object rest{{"model", model}};
  add_totals(result.usage, received, rest);
  std::string text = R"({"embeddings":[)";
  for (const std::vector<float>& vector : result.vectors) {
    if (text.back() != '[') text += ',';
    append_json_floats(vector, text);
  }
  text += "],";
  text += std::string_view(json_text(rest)).substr(1);
  return text;
}

std::string embedding_text(const Embeddings& result) {
  std::string text = R"({"embedding":)";
  append_json_floats(result.vectors.front(), text);
  return text + "}";
}

}  // namespace

http::Reply post_embed(const Post& post) {
  const Field input = post.body["input"];
  if (!input && post.body["prompt"]) input.refuse_missing();
  if (input.is_string() ? input.string().empty() : input.size() == 0) {
    return json_response({{"model", reply_name(post)}, {"embeddings", json::array()}});
  }
  const auto write = [model = reply_name(post),
                      received = post.head.received](const Embeddings& result) {
    return embeddings_text(result, model, received);
  };
  return start_embedding(parse_embedding_request(post.body, input, post.model(), true), write, post,
                         error_json);
}

http::Reply post_embeddings(const Post& post) {
  const Field prompt = post.body["prompt"];
  if (!prompt && post.body["input"]) prompt.refuse_missing();
  if (prompt.string_or("").empty()) return json_response({{"embedding", json::array()}});
  return start_embedding(parse_embedding_request(post.body, prompt, post.model()), embedding_text,
                         post, error_json);
}

}  // namespace ternd::api::ollama
