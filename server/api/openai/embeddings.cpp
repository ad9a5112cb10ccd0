#include "server/api/openai/dialect.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <bit>

#include "server/api/embedding.h"
#include "server/api/llama/dialect.h"

namespace ternd::api::openai {
namespace {

void append_base64(std::span<const float> values, std::string& text) {
  static_assert(std::endian::native == std::endian::little);
  const size_t length = (values.size_bytes() + 2) / 3 * 4;
  text += '"';
  const size_t start = text.size();
  text.resize(start + length + 1);  // the closing quote replaces OpenSSL's NUL
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data() + start),
                  reinterpret_cast<const unsigned char*>(values.data()),
                  static_cast<int>(values.size_bytes()));
  text.back() = '"';
}

std::string embeddings_text(const Embeddings& result, const std::string& model, bool is_base64) {
  std::string text = R"({"object":"list","data":[)";
  for (size_t i = 0; i < result.vectors.size(); ++i) {
    text += fmt::format(R"({}{{"object":"embedding","index":{},"embedding":)", i > 0 ? "," : "", i);
    (is_base64 ? append_base64 : append_json_floats)(result.vectors[i], text);
    text += '}';
  }
  text += R"(],"model":")";
  append_json_escaped(model, text);
  text += fmt::format(R"(","usage":{{"prompt_tokens":{0},"total_tokens":{0}}}}})",
                      result.usage.prompt_tokens);
  return text;
}

}  // namespace

http::Reply post_embeddings(const Post& post) {
  const Field& body = post.body;
  if (!body["input"] && body["content"]) return llama::post_embedding(post);
  const std::string_view format = body["encoding_format"].string_or("float");
  if (format != "float" && format != "base64") {
    body["encoding_format"].refuse("must be float or base64");
  }
  const auto write = [model = post.model().name,
                      is_base64 = format == "base64"](const Embeddings& result) {
    return embeddings_text(result, model, is_base64);
  };
  return start_embedding(parse_embedding_request(body, body["input"], post.model()), write, post);
}

}  // namespace ternd::api::openai
