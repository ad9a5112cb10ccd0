#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <optional>
#include <string>
#include <vector>

#include <set>
#include "server/chat/reasoning_effort.h"

namespace ternd {

enum class Role { kSystem, kUser, kAssistant, kTool };

// The only length that Mistral's templates take.
inline constexpr size_t kCallIdLength = 9;

using ToolNames = std::set<std::string, std::less<>>;

struct ToolCall {
  std::string id;
  std::string name;
  boost::json::object arguments;
};

struct ChatMessage {
  Role role = Role::kUser;
  std::string content;
  std::string reasoning;             // assistant only
  std::vector<ToolCall> tool_calls;  // assistant only
  std::string tool_call_id;          // tool only
  std::string name;
};

// A conversation, in no API's dialect. A last message from the assistant is continued, unless it
// calls tools.
struct Conversation {
  std::vector<ChatMessage> messages;
  boost::json::array tools;             // in OpenAI's form
  boost::json::object template_kwargs;  // further variables for the template
  bool add_generation_prompt = true;
  std::optional<ReasoningEffort> effort;  // unset: the server's default, or else the template's
  std::optional<bool> thinks;             // likewise; kNone as the effort also turns it off
  ToolNames unlisted_tools;  // of `tools`, those that stay out of the list that opens the prompt
  bool continues_answer = true;  // if not, a last message from the assistant is a finished turn
};

}  // namespace ternd
