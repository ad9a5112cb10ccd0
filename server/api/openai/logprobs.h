#pragma once

#include <boost/json/object.hpp>
#include <span>

#include "engine/tokenizer/tokenizer.h"
#include "server/api/completion.h"

namespace ternd::api::openai {

// A choice's `logprobs`, which each route has in a form of its own.
boost::json::object chat_logprobs(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer);
boost::json::object text_logprobs(std::span<const ScoredToken> tokens, const Tokenizer& tokenizer);

}  // namespace ternd::api::openai
