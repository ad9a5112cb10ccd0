#pragma once

#include <boost/json/object.hpp>

#include "server/api/field.h"
#include "server/chat/chat_template.h"

namespace ternd::api::openai {

// Reads the messages, the tools and the template's variables from a chat request, in all the forms
// that clients send, and into `rules` what it asks of calls and reasoning. The request's variables
// beat `default_kwargs`. Throws an ApiError.
Conversation parse_conversation(const Field& body, const boost::json::object& default_kwargs,
                                ReplyRules& rules);

}  // namespace ternd::api::openai
