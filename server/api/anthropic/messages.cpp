#include "server/api/anthropic/messages.h"

#include <algorithm>

#include "server/api/chat_fields.h"
#include "server/api/content_parts.h"
#include "server/jinja/unicode.h"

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

void add_system(const Field& content, PictureReader& pictures, Messages& messages) {
  if (!content.is_array()) return add_system_text(content_text(content), messages);
  for (const Field& block : content) add_system_text(part_text(block, {&pictures}), messages);
}

bool is_tool_reference(const Field& block) {
  return part_type(block) == "tool_reference" && block["tool_name"].is_string();
}

std::string tool_result_text(const Field& content, Tools& tools, PictureReader& pictures) {
  const auto refers = [](const boost::json::value& item) { return is_tool_reference(Field(item)); };
  if (!content.is_array() || std::ranges::none_of(content.value().get_array(), refers)) {
    return result_text(content, pictures);
  }
  std::string text;
  for (const Field& block : content) {
    append_line(text, is_tool_reference(block) ? tools.refer_to(block["tool_name"].string())
                                               : result_part_text(block, pictures));
  }
  return text;
}

// Templates have no place for `is_error`.
ChatMessage tool_result(const Field& block, Tools& tools, PictureReader& pictures) {
  const char* prefix = block["is_error"].boolean_or(false) ? "Error: " : "";
  return {.role = Role::kTool,
          .content = prefix + tool_result_text(block["content"], tools, pictures),
          .tool_call_id = std::string(block["tool_use_id"].string_or(""))};
}

// Claude Code puts reminders beside tool results. As user messages they would end the model's turn.
bool is_reminder(std::string_view text) {
  return jinja::without_leading_space(text).starts_with("<system-reminder>") &&
         jinja::without_trailing_space(text).ends_with("</system-reminder>");
}

// Results must follow their calls, so they go before whatever else the message has.
void add_user(const Field& content, const PartPlace& place, Tools& tools, Messages& messages) {
  if (place.is_newest_from_user && !content) content.refuse("is required");
  if (!content.is_array() || content.size() == 0) {
    messages.push_back({.role = Role::kUser, .content = content_text(content, place)});
    return;
  }
  const size_t before = messages.size();
  std::string text;
  bool is_from_person = false;
  for (const Field& block : content) {
    if (part_type(block) == "tool_result") {
      messages.push_back(tool_result(block, tools, *place.pictures));
    } else if (is_tool_reference(block)) {
      append_line(text, tools.refer_to(block["tool_name"].string()));
    } else {
      const std::string part = part_text(block, place);
      is_from_person = is_from_person || !(part.empty() || is_reminder(part));
      append_line(text, part);
    }
  }
  if (is_from_person || messages.size() == before) {
    messages.push_back({.role = Role::kUser, .content = std::move(text)});
  } else {
    append_line(messages.back().content, text);
  }
}

// Redacted thinking means something only to the service that wrote it.
void add_assistant_block(const Field& block, ChatMessage& turn) {
  const std::string_view type = part_type(block);
  if (type == "thinking") {
    append_line(turn.reasoning, block["thinking"].string_or(""));
  } else if (type == "tool_use") {
    turn.tool_calls.push_back({.id = std::string(block["id"].string_or("")),
                               .name = std::string(block["name"].string()),
                               .arguments = parse_past_arguments(block["input"])});
  } else if (type != "redacted_thinking") {
    append_line(turn.content, part_text(block));
  }
}

void add_assistant(const Field& content, ChatMessage& turn) {
  if (!content.is_array()) return append_line(turn.content, content_text(content));
  for (const Field& block : content) add_assistant_block(block, turn);
}

}  // namespace

Messages parse_messages(const Field& system, const Field& list, Tools& tools,
                        PictureReader& pictures) {
  if (!list.value().is_array() || list.size() == 0) list.refuse("must be an array of messages");
  Messages messages;
  if (system && !system.is_string() && !system.is_array()) system.refuse("must be text or blocks");
  add_system(system, pictures, messages);
  const size_t newest = newest_from_user(list);
  for (size_t i = 0; i < list.size(); ++i) {
    const Field message = list.item(i);
    const std::string_view role = message["role"].string();
    if (role == "user") {
      add_user(message["content"], {&pictures, i == newest}, tools, messages);
    } else if (role == "assistant") {
      add_assistant(message["content"], assistant_turn(messages));
    } else if (role == "system") {
      add_system(message["content"], pictures, messages);
    } else {
      message["role"].refuse("must be user, assistant or system");
    }
  }
  if (messages.empty()) list.refuse("must have some content");
  return messages;
}

}  // namespace ternd::api::anthropic
