#include "server/api/openai/messages.h"

#include <fmt/core.h>

#include <algorithm>

namespace ternd::api::openai {
namespace {

namespace json = boost::json;

Role parse_role(const Field& field) {
  const std::string_view role = field.string();
  if (role == "system" || role == "developer") return Role::kSystem;
  if (role == "user") return Role::kUser;
  if (role == "assistant") return Role::kAssistant;
  if (role == "tool" || role == "function") return Role::kTool;
  field.reject("must be system, developer, user, assistant or tool");
}

// What a part holds, if not text.
std::optional<std::string_view> medium_of(std::string_view type) {
  for (const std::string_view medium : {"image", "audio", "video", "file"}) {
    if (type.find(medium) != std::string_view::npos) return medium;
  }
  return std::nullopt;
}

// Clients resend their history for ever, so only a medium that the user has just added is refused.
void append_part(const Field& part, bool is_newest_from_user, ChatMessage& message) {
  if (part.is_string()) {
    message.content += part.string();
    return;
  }
  const std::string_view type = part["type"].string_or("text");
  if (type == "text" || type == "input_text" || type == "output_text") {
    message.content += part["text"].string();
  } else if (type == "refusal") {
    message.content += part["refusal"].string();
  } else if (type == "thinking") {
    message.reasoning += part["thinking"].string();
  } else if (const auto medium = medium_of(type); !medium) {
    part["type"].reject("is not a known type of content");
  } else if (is_newest_from_user) {
    part.reject_unsupported(fmt::format("ternd reads text only, not {} input", *medium));
  } else {
    message.content += fmt::format("[{} omitted]", *medium);
  }
}

void read_content(const Field& content, bool is_newest_from_user, ChatMessage& message) {
  if (!content && message.role != Role::kUser) return;
  if (content.value().is_string()) {
    message.content = content.string();
    return;
  }
  if (!content.is_array()) content.reject("must be a string or an array of parts");
  for (size_t i = 0; i < content.size(); ++i) {
    append_part(content.item(i), is_newest_from_user, message);
  }
}

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

void split_inline_reasoning(ChatMessage& message) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  const std::string_view text = without_leading(message.content, " \n");
  const size_t close = text.find(kClose);
  if (!text.starts_with(kOpen) || close == std::string_view::npos) return;
  if (message.reasoning.empty()) {
    const std::string_view inner =
        without_leading(text.substr(kOpen.size(), close - kOpen.size()), "\n");
    message.reasoning = inner.substr(0, inner.find_last_not_of('\n') + 1);
  }
  message.content = std::string(without_leading(text.substr(close + kClose.size()), "\n"));
}

// Arguments that a model once got wrong must still render, or every later turn would fail.
json::object parse_arguments(const Field& arguments) {
  if (!arguments) return {};
  if (arguments.value().is_object()) return arguments.object();
  if (arguments.is_string()) {
    if (without_leading(arguments.string(), " \t\r\n").empty()) return {};
    std::optional<json::value> parsed = try_parse_json(arguments.string());
    if (parsed && parsed->is_object()) return std::move(parsed->get_object());
  }
  return {{"raw_arguments", arguments.value()}};
}

void read_assistant_fields(const Field& field, ChatMessage& message) {
  for (const char* key : {"reasoning_content", "reasoning"}) {
    if (message.reasoning.empty()) message.reasoning = field[key].string_or("");
  }
  const Field calls = field["tool_calls"];
  for (size_t i = 0; i < calls.size(); ++i) {
    const Field call = calls.item(i);
    message.tool_calls.push_back({.id = std::string(call["id"].string_or("")),
                                  .name = std::string(call["function"]["name"].string()),
                                  .arguments = parse_arguments(call["function"]["arguments"])});
  }
}

std::vector<ChatMessage> parse_messages(const Field& list) {
  if (!list.value().is_array() || list.size() == 0) list.reject("must be an array of messages");
  std::vector<ChatMessage> messages;
  size_t newest_from_user = list.size();
  for (size_t i = 0; i < list.size(); ++i) {
    messages.push_back({.role = parse_role(list.item(i)["role"])});
    if (messages.back().role == Role::kUser) newest_from_user = i;
  }
  for (size_t i = 0; i < messages.size(); ++i) {
    const Field field = list.item(i);
    ChatMessage& message = messages[i];
    read_content(field["content"], i == newest_from_user, message);
    message.name = field["name"].string_or("");
    if (message.role == Role::kTool) message.tool_call_id = field["tool_call_id"].string_or("");
    if (message.role == Role::kAssistant) {
      read_assistant_fields(field, message);
      // A last message is continued, so its text must stay as it is.
      if (i + 1 < messages.size()) split_inline_reasoning(message);
    }
  }
  return messages;
}

json::array parse_tools(const Field& list) {
  json::array tools;
  for (size_t i = 0; i < list.size(); ++i) {
    const Field tool = list.item(i);
    if (tool["type"].string_or("function") != "function") {
      tool["type"].reject_unsupported("every tool must be a function");
    }
    const Field name = tool["function"]["name"];
    if (name.string().empty()) name.reject("must not be empty");
    tools.push_back(tool.value());
  }
  return tools;
}

bool offers_tools(const Field& choice) {
  if (!choice || choice.value() == "auto") return true;
  if (choice.value() == "none") return false;
  if (choice.value() == "required" || choice.value().is_object()) {
    choice.reject_unsupported("a call cannot be forced, so it must be auto or none");
  }
  choice.reject("must be auto or none");
}

}  // namespace

Conversation parse_conversation(const Field& body, const json::object& default_kwargs) {
  Conversation conversation{
      .messages = parse_messages(body["messages"]),
      .tools = parse_tools(body["tools"]),
      .template_kwargs = default_kwargs,
      .add_generation_prompt = body["add_generation_prompt"].boolean_or(true)};
  if (!offers_tools(body["tool_choice"])) conversation.tools.clear();
  if (body["functions"].size() > 0) body["functions"].reject_unsupported("send 'tools' instead");
  if (const Field kwargs = body["chat_template_kwargs"]) {
    for (const auto& member : kwargs.object()) {
      if (!member.value().is_null()) conversation.template_kwargs[member.key()] = member.value();
    }
  }
  return conversation;
}

}  // namespace ternd::api::openai
