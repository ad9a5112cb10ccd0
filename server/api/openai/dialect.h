#pragma once

// OpenAI's routes for models, chat, text and embeddings, and Mistral's /v1/fim/completions. This
// folder reads their requests into the forms that all dialects share, and writes their replies.

#include <memory>

#include "server/api/common_fields.h"
#include "server/api/encoder.h"
#include "server/api/post.h"
#include "server/models/served_model.h"

namespace ternd::api::openai {

http::Response get_models(const Call& call);
http::Response get_model(const Call& call);
http::Reply post_chat_completions(const Post& post);
http::Reply post_completions(const Post& post);
http::Reply post_fim_completions(const Post& post);
http::Reply post_embeddings(const Post& post);

inline constexpr int kDefaultTextTokens = 16;  // OpenAI's default for /v1/completions

// The parsers throw an ApiError.
CompletionRequest parse_chat_request(const Field& body, const RequestDefaults& defaults);
CompletionRequest parse_text_request(const Field& body, const RequestDefaults& defaults,
                                     int default_tokens = kDefaultTextTokens);

// Reads a chat request's messages, tools and template variables, which override `default_kwargs`.
// What the request asks of calls and reasoning goes into `rules`.
Conversation parse_conversation(const Field& body, const boost::json::object& default_kwargs,
                                PictureReader& pictures, ReplyRules& rules);

// The encoders keep `model`. With `include_usage`, a stream ends with a chunk of usage alone.
std::unique_ptr<Encoder> make_chat_encoder(const ServedModel& model, bool include_usage);
std::unique_ptr<Encoder> make_text_encoder(const ServedModel& model, bool include_usage);

// Writes what chat does, but with `content` in every delta: Continue appends it without checking.
std::unique_ptr<Encoder> make_fim_encoder(const ServedModel& model, bool include_usage);

}  // namespace ternd::api::openai
