#pragma once

#include "server/api/post.h"
#include "server/api/service.h"
#include "server/http/handler.h"

// Every route may throw an ApiError.
namespace ternd::api {

// These answer GET and HEAD on the network thread.
http::Response get_health(Service& service);
http::Response get_models(Service& service);
http::Response get_model(Service& service);
http::Response get_props(Service& service);

// These run on a worker thread.
http::Response get_metrics(Service& service);
http::Reply post_chat_completions(const Post& post);
http::Reply post_completions(const Post& post);
http::Reply post_fim_completions(const Post& post);
http::Reply post_responses(const Post& post);
http::Reply post_messages(const Post& post);
http::Reply post_count_tokens(const Post& post);
http::Reply post_infill(const Post& post);
http::Reply post_tokenize(const Post& post);
http::Reply post_detokenize(const Post& post);
http::Reply post_apply_template(const Post& post);

}  // namespace ternd::api
