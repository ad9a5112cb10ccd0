#pragma once

// Ollama's API, under /api. This folder reads its requests into a CompletionRequest, writes events
// as its lines of JSON, and describes models in its form.

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "server/api/common_fields.h"
#include "server/api/encoder.h"
#include "server/api/post.h"

namespace ternd::api::ollama {

http::Reply post_chat(const Post& post);
http::Reply post_generate(const Post& post);
http::Reply post_embed(const Post& post);
http::Reply post_embeddings(const Post& post);  // the older route, for one text

// These load no model.
std::optional<http::Response> answer_unloading(const Call& call);  // nothing for other requests
http::Response get_tags(const Call& call);
http::Response get_ps(const Call& call);
http::Response post_show(const Call& call);
http::Response get_version(const Call& call);
http::Response refuse_management(const Call& call);

// The dialect's ErrorForm, and the same as a line of a stream.
boost::json::object error_json(const ApiError& error);
std::string error_line(const ApiError& error);

// Clients parse even an empty line as JSON, but take spaces at the start of one.
inline constexpr StreamForm kStream{.content_type = "application/x-ndjson",
                                    .keep_alive = " ",
                                    .is_default = true,
                                    .failure = error_line};

// The parsers throw an ApiError.
CompletionRequest parse_chat_request(const Field& body, const RequestDefaults& defaults);
CompletionRequest parse_generate_request(const Field& body, const RequestDefaults& defaults);

enum class Form { kChat, kGenerate };

struct ReplyHead {
  Form form = Form::kChat;
  std::string model;
  http::Clock::time_point received;
};

// The encoder keeps `tokenizer`.
std::unique_ptr<Encoder> make_encoder(ReplyHead head, const Tokenizer& tokenizer);

// The model's name, with its tag if the request spelled it so.
std::string reply_name(const Post& post);

// The reply to a request with no prompt, which only loads its model.
boost::json::object loaded_json(const ReplyHead& head);

// Adds `total_duration`, `load_duration` and `prompt_eval_count`.
void add_totals(const Usage& usage, http::Clock::time_point received, boost::json::object& reply);

// In the form of RFC 3339, in UTC.
std::string timestamp(std::chrono::system_clock::time_point time);

// Ollama's names always have a tag, and some clients add one before they look a name up.
inline std::string tagged_name(const std::string& name) {
  return name.find(':') == std::string::npos ? name + ":latest" : name;
}

}  // namespace ternd::api::ollama
