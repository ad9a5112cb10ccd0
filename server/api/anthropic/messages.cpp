#include "server/api/anthropic/messages.h"

#include <optional>

#include "server/api/chat_fields.h"
#include "server/api/content_parts.h"

namespace ternd::api::anthropic {
namespace {

using Messages = std::vector<ChatMessage>;

// Claude Code's billing line differs in every request, so nothing after it could be cached.
void add_system_text(std::string text, Messages& messages) {
  if (text.starts_with("x-anthropic-billing-header:")) {
    text.erase(0, text.find_first_not_of('\n', text.find('\n')));
  }
  if (!text.empty()) messages.push_back({.role = Role::kSystem, .content = std::move(text)});
}

void add_system(const Field& content, Messages& messages) {
  if (!content.is_array()) return add_system_text(content_text(content), messages);
  for (size_t i = 0; i < content.size(); ++i) {
    add_system_text(part_text(content.item(i), false), messages);
  }
}

std::string_view block_type(const Field& block) {
  return block.is_string() ? "text" : block["type"].string_or("text");
}

// Templates have no place for `is_error`.
ChatMessage tool_result(const Field& block) {
  const char* prefix = block["is_error"].boolean_or(false) ? "Error: " : "";
  return {.role = Role::kTool,
          .content = prefix + content_text(block["content"]),
          .tool_call_id = std::string(block["tool_use_id"].string_or(""))};
}

// Results must follow their calls, so they go before whatever else the message has.
void add_user(const Field& content, bool is_newest, Messages& messages) {
  if (is_newest && !content) content.reject("is required");
  if (!content.is_array() || content.size() == 0) {
    messages.push_back({.role = Role::kUser, .content = content_text(content, is_newest)});
    return;
  }
  std::optional<std::string> text;
  for (size_t i = 0; i < content.size(); ++i) {
    const Field block = content.item(i);
    if (block_type(block) == "tool_result") {
      messages.push_back(tool_result(block));
    } else {
      if (!text) text.emplace();
      *text += part_text(block, is_newest);
    }
  }
  if (text) messages.push_back({.role = Role::kUser, .content = std::move(*text)});
}

// Other blocks, such as redacted thinking, mean something only to the service that wrote them.
void add_assistant_block(const Field& block, ChatMessage& turn) {
  const std::string_view type = block_type(block);
  if (type == "text") {
    turn.content += part_text(block, false);
  } else if (type == "thinking") {
    turn.reasoning += block["thinking"].string_or("");
  } else if (type == "tool_use") {
    turn.tool_calls.push_back({.id = std::string(block["id"].string_or("")),
                               .name = std::string(block["name"].string()),
                               .arguments = parse_past_arguments(block["input"])});
  }
}

// Consecutive messages of the assistant are one turn.
void add_assistant(const Field& content, Messages& messages) {
  if (messages.empty() || messages.back().role != Role::kAssistant) {
    messages.push_back({.role = Role::kAssistant});
  }
  ChatMessage& turn = messages.back();
  if (!content.is_array()) {
    turn.content += content_text(content);
    return;
  }
  for (size_t i = 0; i < content.size(); ++i) add_assistant_block(content.item(i), turn);
}

}  // namespace

Messages parse_messages(const Field& system, const Field& list) {
  if (!list.value().is_array() || list.size() == 0) list.reject("must be an array of messages");
  Messages messages;
  if (system && !system.is_string() && !system.is_array()) system.reject("must be text or blocks");
  add_system(system, messages);
  const size_t newest = newest_from_user(list);
  for (size_t i = 0; i < list.size(); ++i) {
    const Field message = list.item(i);
    const std::string_view role = message["role"].string();
    if (role == "user") {
      add_user(message["content"], i == newest, messages);
    } else if (role == "assistant") {
      add_assistant(message["content"], messages);
    } else if (role == "system") {
      add_system(message["content"], messages);
    } else {
      message["role"].reject("must be user, assistant or system");
    }
  }
  if (messages.empty()) list.reject("must have some content");
  return messages;
}

}  // namespace ternd::api::anthropic
