#include "server/api/routes.h"

#include "engine/base/json.h"
#include "engine/base/utf8.h"
#include "server/api/anthropic/dialect.h"
#include "server/api/completion_reply.h"
#include "server/api/llama/dialect.h"
#include "server/api/openai/dialect.h"
#include "server/api/prompt.h"
#include "server/api/responses/dialect.h"
#include "server/base/api_error.h"
#include "server/http/limits.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

// A few digits can stand for a token of hundreds of bytes.
constexpr size_t kMaxTextBytes = http::Limits().body_bytes;
// With its piece, a token of one byte takes some 25 bytes of JSON.
constexpr size_t kMaxTokenListBytes = 2 * kMaxTextBytes;

http::Response json_response(
    std::initializer_list<std::pair<json::string_view, json::value_ref>> members) {
  return {.body = json_text(json::object(members))};
}

json::object model_json(const Service& service) {
  return {{"id", service.model.name},
          {"object", "model"},
          {"created", service.started},
          {"owned_by", "ternd"},
          {"max_model_len", service.model.engine.limits().context}};
}

RequestDefaults request_defaults(const ServedModel& model) {
  return {model.sampling, model.template_kwargs, model.tokenizer.size()};
}

bool includes_usage(const Field& body) {
  return body["stream_options"]["include_usage"].boolean_or(false);
}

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

http::Response get_health(Service& service) {
  service.check_open();
  if (service.engine_is_stuck()) {
    throw ApiError(503, "engine_stuck", "The engine has stopped making progress.");
  }
  return json_response({{"status", "ok"}});
}

http::Response get_metrics(Service& service) {
  const Accounts& accounts = service.accounts;
  for (const std::string& tenant : accounts.directory.names()) service.metrics.add_tenant(tenant);
  if (accounts.ledger) service.metrics.count_ledger_failures(accounts.ledger->take_failures());
  service.metrics.set_ledger_recording(accounts.is_recording());
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8",
          .body = service.metrics.scrape(service.model.engine.stats())};
}

http::Response get_models(Service& service) {
  json::array models;
  models.emplace_back(model_json(service));
  return json_response({{"object", "list"}, {"data", std::move(models)}});
}

http::Response get_model(Service& service) { return {.body = json_text(model_json(service))}; }

http::Response get_props(Service& service) {
  return {.body = json_text(llama::props_json(service.model))};
}

http::Reply post_chat_completions(const Post& post) {
  const ServedModel& model = post.service.model;
  const CompletionRequest request = openai::parse_chat_request(post.body, request_defaults(model));
  return start_completion(request, openai::make_chat_encoder(model, includes_usage(post.body)),
                          post);
}

http::Reply post_completions(const Post& post) {
  const ServedModel& model = post.service.model;
  CompletionRequest request = openai::parse_text_request(post.body, request_defaults(model));
  if (!post.body["suffix"].string_or("").empty()) llama::add_suffix(post.body, model, request);
  return start_completion(request, openai::make_text_encoder(model, includes_usage(post.body)),
                          post);
}

http::Reply post_fim_completions(const Post& post) {
  const ServedModel& model = post.service.model;
  CompletionRequest request =
      openai::parse_text_request(post.body, request_defaults(model), kNoTokenLimit);
  llama::add_suffix(post.body, model, request);
  return start_completion(request, openai::make_fim_encoder(model, includes_usage(post.body)),
                          post);
}

http::Reply post_responses(const Post& post) {
  const ServedModel& model = post.service.model;
  auto [request, tools, settings] = responses::parse_request(post.body, request_defaults(model));
  return start_completion(
      request, responses::make_encoder(model.name, std::move(tools), std::move(settings)), post);
}

http::Reply post_messages(const Post& post) {
  const ServedModel& model = post.service.model;
  const CompletionRequest request = anthropic::parse_request(post.body, request_defaults(model));
  return start_completion(request, anthropic::make_encoder(model.name), post);
}

http::Reply post_count_tokens(const Post& post) {
  const ServedModel& model = post.service.model;
  const CompletionRequest request = anthropic::parse_request(post.body, request_defaults(model));
  const ChatPrompt prompt = render_conversation(std::get<Conversation>(request.input),
                                                model.chat_template, request.input_field);
  return json_response({{"input_tokens", prompt.tokens.size()}});
}

http::Reply post_infill(const Post& post) {
  const ServedModel& model = post.service.model;
  const auto [request, drops_files] =
      llama::parse_infill_request(post.body, request_defaults(model), model);
  return start_completion(request, llama::make_infill_encoder(model, drops_files), post);
}

http::Reply post_tokenize(const Post& post) {
  const Tokenizer& tokenizer = post.service.model.tokenizer;
  const EncodeOptions options{.add_special = post.body["add_special"].boolean_or(false),
                              .parse_special = post.body["parse_special"].boolean_or(true)};
  const bool with_pieces = post.body["with_pieces"].boolean_or(false);
  // As one JSON value, the reply would take 200 bytes of memory for each token.
  std::string text = R"({"tokens":[)";
  for (const Token token : tokenizer.encode(post.body["content"].string(), options)) {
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
  const Tokenizer& tokenizer = post.service.model.tokenizer;
  const Field field = post.body["tokens"];
  const std::vector<Token> tokens = field.tokens(tokenizer.size());
  size_t bytes = 0;
  for (const Token token : tokens) bytes += tokenizer.piece(token).size();
  if (bytes > kMaxTextBytes) field.refuse(fmt::format("may spell up to {} bytes", kMaxTextBytes));
  return json_response({{"content", to_valid_utf8(tokenizer.decode(tokens))}});
}

http::Reply post_apply_template(const Post& post) {
  const ServedModel& model = post.service.model;
  ReplyRules rules;
  const Conversation conversation =
      openai::parse_conversation(post.body, model.template_kwargs, rules);
  const ChatPrompt prompt = render_conversation(conversation, model.chat_template, "messages");
  return json_response({{"prompt", to_valid_utf8(prompt.text)}});
}

}  // namespace ternd::api
