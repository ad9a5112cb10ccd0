#include "server/api/ollama/dialect.h"

#include <fmt/core.h>

#include "server/api/completion_reply.h"
#include "server/api/llama/dialect.h"
#include "server/api/model_choice.h"
#include "server/base/version.h"

namespace ternd::api::ollama {
namespace {

// Clients turn features on by this number, so it is that of the Ollama whose API is followed.
constexpr std::string_view kFollowedVersion = "0.24.0";

ReplyHead reply_head(Form form, const Post& post) {
  return {form, reply_name(post), post.head.received};
}

http::Response loaded_response(const ReplyHead& head) {
  return {.body = json_text(loaded_json(head)) + "\n"};
}

std::string name_as_asked(const std::string& name, const Field& body) {
  return body["model"].string_or("") == tagged_name(name) ? tagged_name(name) : name;
}

// A duration is a number of seconds, or a text such as "0s".
bool is_no_time(const Field& duration) {
  if (!duration.is_string()) return duration && whole_number(duration.value()) == 0;
  const std::string_view text = duration.string();
  return text.starts_with('0') && text.find_first_of("123456789") == std::string_view::npos;
}

}  // namespace

std::string reply_name(const Post& post) { return name_as_asked(post.model().name, post.body); }

// Others may be using the model, so it stays as it is.
std::optional<http::Response> answer_unloading(const Call& call) {
  const Field& body = call.body;
  const bool is_empty = body["messages"].size() == 0 && body["images"].size() == 0 &&
                        body["prompt"].string_or("").empty() &&
                        body["suffix"].string_or("").empty();
  if (!is_empty || !is_no_time(body["keep_alive"])) return std::nullopt;
  const ModelInfo model = choose_model(body["model"].string_or(""), Task::kAny, call);
  const bool is_chat = call.head.path.find("/api/chat") != std::string::npos;
  boost::json::object reply = loaded_json({is_chat ? Form::kChat : Form::kGenerate,
                                           name_as_asked(model.name, body), call.head.received});
  reply["done_reason"] = "unload";
  return http::Response{.body = json_text(reply) + "\n"};
}

http::Reply post_chat(const Post& post) {
  ReplyHead head = reply_head(Form::kChat, post);
  if (post.body["messages"].size() == 0) {
    if (post.body["prompt"]) post.body["messages"].refuse_missing();
    return loaded_response(head);
  }
  const ServedModel& model = post.model();
  const CompletionRequest request =
      parse_chat_request(post.body, request_defaults(model, post.service.limits));
  return start_completion(request, make_encoder(std::move(head), model.tokenizer), post);
}

http::Reply post_generate(const Post& post) {
  ReplyHead head = reply_head(Form::kGenerate, post);
  const ServedModel& model = post.model();
  CompletionRequest request =
      parse_generate_request(post.body, request_defaults(model, post.service.limits));
  if (!post.body["suffix"].string_or("").empty()) {
    llama::add_suffix(post.body, model, request);
  } else if (post.body["prompt"].string_or("").empty() && request.pictures.empty()) {
    if (post.body["messages"].size() > 0) post.body["prompt"].refuse_missing();
    return loaded_response(head);
  }
  return start_completion(request, make_encoder(std::move(head), model.tokenizer), post);
}

http::Response get_version(const Call& /*call*/) {
  return json_response({{"version", kFollowedVersion}, {"ternd", version_number()}});
}

http::Response refuse_management(const Call& call) {
  throw ApiError(501, "not_supported",
                 fmt::format("{} is not supported: only this server's administrator adds and "
                             "removes models, under 'models' in its settings. /api/tags lists the "
                             "models that you may use.",
                             call.head.path));
}

}  // namespace ternd::api::ollama
