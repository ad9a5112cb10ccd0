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

// The size of the leading system messages, once they are joined.
size_t opening_system_bytes(std::span<const ChatMessage> messages);

// The text that the template gets for the first turn, with whatever was joined to its end, and
// without a system prompt of `system_bytes` that was joined to its start. Of a turn with
// pictures, it is the first text among them.
std::string first_turn_text(std::span<const ChatMessage> shaped, size_t system_bytes);

// Returns the token positions where a later prompt is likely to diverge from this one: after the
// system prompt and the tools, and after the last assistant header.
std::vector<Position> find_resume_points(std::string_view first_turn,
                                         std::string_view assistant_header, const jinja::Text& text,
                                         std::span<const Token> tokens, const Tokenizer& tokenizer);

}  // namespace ternd
