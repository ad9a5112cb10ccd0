#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "engine/tokenizer/tokenizer.h"

namespace ternd {

enum class Role { kSystem, kUser, kAssistant, kTool };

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

// A conversation, in no API's dialect. A last message from the assistant is continued.
struct Conversation {
  std::vector<ChatMessage> messages;
  boost::json::array tools;             // in OpenAI's form
  boost::json::object template_kwargs;  // further variables for the template
  bool add_generation_prompt = true;
};

struct ChatPrompt {
  std::string text;
  std::vector<Token> tokens;
};

// For a model that brings no template.
std::string_view chatml_template();

// Turns conversations into prompts. Immutable, and safe to use from many threads.
class ChatTemplate {
 public:
  // Throws an Error, with a line number, if `source` does not parse. Keeps `tokenizer`.
  ChatTemplate(std::string_view source, const Tokenizer& tokenizer);

  // Control-token text from users and tools stays text. Throws an Error if the template refuses
  // the conversation or runs past a limit.
  ChatPrompt render(const Conversation& conversation) const;
};

}  // namespace ternd
