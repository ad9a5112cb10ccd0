#include "server/api/llama/dialect.h"

#include "engine/base/utf8.h"
#include "server/api/openai/dialect.h"
#include "server/api/prompt.h"
#include "server/http/limits.h"

namespace ternd::api::llama {
namespace {

namespace json = boost::json;

// A few digits can stand for a token of hundreds of bytes.
constexpr size_t kMaxTextBytes = http::Limits().body_bytes;
// With its piece, a token of one byte takes some 25 bytes of JSON.
constexpr size_t kMaxTokenListBytes = 2 * kMaxTextBytes;

// A string, or an array of bytes if the piece is not whole characters.
json::value piece_json(std::string_view piece) {
  if (is_valid_utf8(piece)) return json::string(piece);
  json::array bytes;
  for (const char byte : piece) bytes.emplace_back(static_cast<unsigned char>(byte));
  return bytes;
}

std::string token_with_piece(Token token, const Tokenizer& tokenizer) {
  return fmt::format(R"({{"id":{},"piece":{}}})", token,
                     json_text(piece_json(tokenizer.piece(token))));
}

}  // namespace

http::Reply post_tokenize(const Post& post) {
  const Tokenizer& tokenizer = post.model().tokenizer;
  const EncodeOptions options{.add_special = post.body["add_special"].boolean_or(false),
                              .parse_special = post.body["parse_special"].boolean_or(true)};
  const bool with_pieces = post.body["with_pieces"].boolean_or(false);
  // As one JSON value, the reply would take 200 bytes of memory for each token.
  std::string text = R"({"tokens":[)";
  for (const Token token : parse_mixed_prompt(post.body["content"], tokenizer, options)) {
    if (text.back() != '[') text += ',';
    text += with_pieces ? token_with_piece(token, tokenizer) : std::to_string(token);
    if (text.size() > kMaxTokenListBytes) {
      post.body["content"].refuse(
          fmt::format("gives a reply of more than {} bytes; send it in parts", kMaxTokenListBytes));
    }
  }
  return http::Response{.body = std::move(text) + "]}"};
}

http::Reply post_detokenize(const Post& post) {
  const Tokenizer& tokenizer = post.model().tokenizer;
  const Field field = post.body["tokens"];
  const std::vector<Token> tokens = field.tokens(tokenizer.size());
  size_t bytes = 0;
  for (const Token token : tokens) bytes += tokenizer.piece(token).size();
  if (bytes > kMaxTextBytes) field.refuse(fmt::format("may spell up to {} bytes", kMaxTextBytes));
  return json_response({{"content", to_valid_utf8(tokenizer.decode(tokens))}});
}

http::Reply post_apply_template(const Post& post) {
  const ServedModel& model = post.model();
  ReplyRules rules;
  PictureReader pictures(model.picture_format, post.service.limits);
  Conversation conversation =
      openai::parse_conversation(post.body, model.template_kwargs, pictures, rules);
  conversation.pictures = pictures.in_conversation();
  const ChatPrompt prompt = render_conversation(conversation, model.chat_template, "messages");
  return json_response({{"prompt", to_valid_utf8(prompt.text)}});
}

}  // namespace ternd::api::llama
