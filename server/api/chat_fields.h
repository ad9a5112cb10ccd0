#pragma once

#include <boost/json/object.hpp>
#include <string_view>
#include <vector>

#include "server/api/field.h"
#include "server/chat/conversation.h"
#include "server/reply/reply_format.h"

// Readers for what the chat dialects have in common. They throw an ApiError.
namespace ternd::api {

// `defaults`, overridden by the request's `chat_template_kwargs`.
boost::json::object parse_template_kwargs(const Field& body, boost::json::object defaults);

// Whether to think, how hard and for how many tokens, in any dialect's spelling. What the request
// leaves open stays unset, and is filled in when the prompt is prepared.
void read_reasoning(const Field& body, Conversation& conversation, ReplyRules& rules);

// Returns the last message if it is the assistant's, and else adds one: a turn may come in parts.
ChatMessage& assistant_turn(std::vector<ChatMessage>& messages);

// Takes an object, JSON text or nothing. Anything else is kept as one parameter, `raw_arguments`:
// what a model once got wrong must still render, or every later turn would fail.
boost::json::object parse_past_arguments(const Field& arguments);

// An entry of Conversation::tools, from `function`'s `name`, `description` and `strict`, and the
// schema `parameters`.
boost::json::object function_tool(const Field& function, const Field& parameters);

// "auto", "none", "required" or its other name "any".
ToolChoice parse_choice_mode(const Field& mode);

// Withdraws all other tools.
void keep_tools(const ToolNames& names, Conversation& conversation, ReplyRules& rules);

// To be called once `rules` and the tools are read. Refuses `field` if it requires a tool that is
// not offered, and withdraws the tools if none may be called.
void settle_tool_choice(const Field& field, const ReplyRules& rules, Conversation& conversation);

// Reads the `type` of an OpenAI response format, and the `schema` and `strict` of `details`.
void read_response_format(const Field& format, const Field& details, std::string_view name,
                          ReplyRules& rules);

}  // namespace ternd::api
