#pragma once

#include "engine/tokenizer/tokenizer.h"
#include "server/chat/conversation.h"
#include "server/jinja/map.h"

namespace ternd {

// What a template sees. All text from the conversation is marked as foreign, except the roles and
// those kwargs, such as `eos_token`, whose names say that they hold a token.
jinja::Map template_variables(const Conversation& conversation, const Tokenizer& tokenizer);

}  // namespace ternd
