#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tokenizer/tokenizer.h"
#include "server/chat/conversation.h"
#include "server/chat/template_abilities.h"
#include "server/jinja/text.h"

namespace ternd {

// The part of a template's generation prompt that is still there once the turn is history, such as
// "<|im_start|>assistant\n" where "<think>\n" follows it. Empty if there is none.
std::string probe_assistant_header(const RenderProbe& render);

// Where a later prompt is likely to part from this one, in tokens: after the system prompt and the
// tools, and after the last assistant header. `text` and `tokens` were made from `messages`.
std::vector<Position> find_resume_points(std::span<const ChatMessage> messages,
                                         std::string_view assistant_header, const jinja::Text& text,
                                         std::span<const Token> tokens, const Tokenizer& tokenizer);

}  // namespace ternd
