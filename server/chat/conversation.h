#pragma once

#include <boost/json/value.hpp>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/chat/reasoning_effort.h"

namespace ternd {

enum class Role { kSystem, kUser, kAssistant, kTool };

// The length of a call's id. Mistral's templates take no other.
inline constexpr size_t kCallIdLength = 9;

using ToolNames = std::set<std::string, std::less<>>;

struct ToolCall {
  std::string id;
  std::string name;
  boost::json::object arguments;
};

struct PicturePrompt;

// In a message's content, a picture's index stands between two of this byte. UTF-8 never has it, so
// no text can pass for a picture.
inline constexpr char kPictureMark = '\xff';

inline std::string picture_mark(size_t index) {
  return kPictureMark + std::to_string(index) + kPictureMark;
}

struct ConversationPictures {
  // Returns what stands for the picture in a message's content.
  std::string add(std::shared_ptr<const PicturePrompt> prompt) {
    prompts.push_back(std::move(prompt));
    return picture_mark(prompts.size() - 1);
  }

  std::string marker;  // the token that a template writes for one
  std::vector<std::shared_ptr<const PicturePrompt>> prompts;
};

struct ChatMessage {
  Role role = Role::kUser;
  std::string content;               // with marks for pictures, unless it is the assistant's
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
  std::optional<ReasoningEffort> effort;  // if unset, the server's or template's default
  std::optional<bool> thinks;    // defaults as `effort` does; an effort of kNone turns it off
  ToolNames unlisted_tools;      // the tools that are left out of the list that opens the prompt
  bool continues_answer = true;  // if not, a last message from the assistant is a finished turn
  ConversationPictures pictures;
};

// `tool` is an entry of Conversation::tools.
inline std::string_view tool_name(const boost::json::value& tool) {
  return tool.at("function").at("name").as_string();
}

// These add a separator only between two texts that are not empty. A picture needs no line break.
inline void append_line(std::string& text, std::string_view line) {
  const bool joins =
      text.empty() || line.empty() || text.back() == kPictureMark || line.front() == kPictureMark;
  text.append(joins ? "" : "\n").append(line);
}

inline void append_paragraph(std::string& text, std::string_view paragraph) {
  text.append(text.empty() || paragraph.empty() ? "" : "\n\n").append(paragraph);
}

}  // namespace ternd
