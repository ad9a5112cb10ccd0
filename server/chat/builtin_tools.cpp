#include "server/chat/builtin_tools.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/value.hpp>
#include <utility>

#include "server/jinja/json.h"

namespace ternd {
namespace {

// The text names no other tag, because SmolLM2 would write that one in place of <tool_call>.
constexpr char kToolInstructions[] = R"(# Tools

You can call these functions:
{}
If a function is needed to answer, call it in exactly this form:
<tool_call>
{{"name": "function_name", "arguments": {{"parameter_name": "value"}}}}
</tool_call>

Otherwise, and once you have its result, answer the user in plain words.)";

// Writes JSON with the spaces that models write, so that a past call is found in the cache.
template <typename Json>
std::string spaced_json(const Json& value) {
  const jinja::Budget budget({});
  return std::string(
      to_json(jinja::from_json(value, jinja::Origin::kForeign), jinja::JsonStyle()).view());
}

}  // namespace

std::string introduce_tool(const boost::json::value& tool) {
  return "You can now call this function: " + spaced_json(tool);
}

void keep_listed_tools(Conversation& conversation) {
  if (conversation.unlisted_tools.empty()) return;
  boost::json::array listed;
  for (const boost::json::value& tool : conversation.tools) {
    if (!conversation.unlisted_tools.contains(tool_name(tool))) listed.push_back(tool);
  }
  if (!listed.empty()) conversation.tools = std::move(listed);
}

void describe_tools_in_text(Conversation& conversation) {
  if (conversation.tools.empty()) return;
  std::string list;
  for (const boost::json::value& tool : conversation.tools) list += spaced_json(tool) + '\n';
  conversation.tools.clear();
  std::vector<ChatMessage>& messages = conversation.messages;
  const auto first_turn = std::ranges::find_if(
      messages, [](const ChatMessage& message) { return message.role != Role::kSystem; });
  messages.insert(first_turn, {Role::kSystem, fmt::format(kToolInstructions, list)});
}

void write_calls_as_text(Conversation& conversation) {
  std::vector<ChatMessage> written;
  bool follows_result = false;
  for (ChatMessage& message : conversation.messages) {
    for (const ToolCall& call : std::exchange(message.tool_calls, {})) {
      const boost::json::object fields{{"name", call.name}, {"arguments", call.arguments}};
      append_line(message.content, "<tool_call>\n" + spaced_json(fields) + "\n</tool_call>");
    }
    const bool is_result = message.role == Role::kTool;
    if (is_result) {
      if (!follows_result) written.push_back({.role = Role::kUser});
      append_line(written.back().content,
                  "<tool_response>\n" + message.content + "\n</tool_response>");
    } else {
      written.push_back(std::move(message));
    }
    follows_result = is_result;
  }
  conversation.messages = std::move(written);
}

}  // namespace ternd
