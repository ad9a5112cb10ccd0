#pragma once

#include <boost/json/object.hpp>
#include <string_view>
#include <vector>

#include "server/api/field.h"
#include "server/chat/conversation.h"
#include "server/reply/reply_format.h"

// Readers for what the chat dialects have in common. They throw an ApiError.
namespace ternd::api {

// Returns `defaults`, overridden by the request's `chat_template_kwargs`.
boost::json::object parse_template_kwargs(const Field& body, boost::json::object defaults);

// Reads whether to think, how hard and for how many tokens, in any dialect's spelling. What the
// request leaves open stays unset, and is filled in when the prompt is prepared.
void read_reasoning(const Field& body, Conversation& conversation, ReplyRules& rules);

// Returns the last message if it is the assistant's, and else adds one: a turn may come in parts.
ChatMessage& assistant_turn(std::vector<ChatMessage>& messages);

// Reads a past call's arguments: an object, JSON text or nothing. Anything else is kept as the one
// parameter `raw_arguments`, because a call that failed to render would fail every later turn too.
boost::json::object parse_past_arguments(const Field& arguments);

// Makes an entry of Conversation::tools from a function's fields and its schema, `parameters`.
boost::json::object function_tool(const Field& function, const Field& parameters);

// Reads "auto", "none", "required" or its other name "any".
ToolChoice parse_tool_choice(const Field& mode);

// Removes every tool that is not in `names`.
void keep_tools(const ToolNames& names, Conversation& conversation, ReplyRules& rules);

// Call this once `rules` and the tools are read. It refuses `field` if that requires a tool that is
// not offered, and removes the tools if none may be called.
void apply_tool_choice(const Field& field, const ReplyRules& rules, Conversation& conversation);

// Reads the `type` of an OpenAI response format, and the `schema` and `strict` of `details`.
void read_response_format(const Field& format, const Field& details, std::string_view name,
                          ReplyRules& rules);

}  // namespace ternd::api
