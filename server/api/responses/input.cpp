#include "server/api/responses/input.h"

#include "server/api/chat_fields.h"
#include "server/api/content_parts.h"

namespace ternd::api::responses {
namespace {

using Messages = std::vector<ChatMessage>;

// One turn comes as several items: its reasoning, its text and each of its calls.
ChatMessage& assistant_turn(Messages& messages) {
  if (messages.empty() || messages.back().role != Role::kAssistant) {
    messages.push_back({.role = Role::kAssistant});
  }
  return messages.back();
}

void add_paragraph(std::string_view paragraph, std::string& text) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

void add_message(const Field& item, bool is_newest_from_user, Messages& messages) {
  const std::string_view role = item["role"].string();
  std::string text = content_text(item["content"], is_newest_from_user);
  if (role == "assistant") {
    add_paragraph(text, assistant_turn(messages).content);
  } else if (role == "user") {
    messages.push_back({.role = Role::kUser, .content = std::move(text)});
  } else if (role == "system" || role == "developer") {
    messages.push_back({.role = Role::kSystem, .content = std::move(text)});
  } else {
    item["role"].reject("must be system, developer, user or assistant");
  }
}

// What another service encrypted is lost, but its summary is not.
void add_reasoning(const Field& item, Messages& messages) {
  const std::string text = content_text(item[item["content"].size() > 0 ? "content" : "summary"]);
  if (!text.empty()) add_paragraph(text, assistant_turn(messages).reasoning);
}

void add_call(const Field& item, boost::json::object arguments, Messages& messages) {
  assistant_turn(messages).tool_calls.push_back({.id = std::string(item["call_id"].string_or("")),
                                                 .name = flat_name(item),
                                                 .arguments = std::move(arguments)});
}

// Any other item records the work of a hosted tool, which the model was never offered.
void add_item(const Field& item, bool is_newest_from_user, Messages& messages, ToolSet& tools) {
  const bool is_reference = item["id"] && !item["role"];
  const std::string_view type = item["type"].string_or(is_reference ? "item_reference" : "message");
  if (type == "message") {
    add_message(item, is_newest_from_user, messages);
  } else if (type == "reasoning") {
    add_reasoning(item, messages);
  } else if (type == "function_call") {
    add_call(item, parse_past_arguments(item["arguments"]), messages);
  } else if (type == "custom_tool_call") {
    add_call(item, {{kInputParameter, item["input"].string_or("")}}, messages);
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.push_back({.role = Role::kTool,
                        .content = content_text(item["output"]),
                        .tool_call_id = std::string(item["call_id"].string_or(""))});
  } else if (type == "additional_tools" || type == "tool_search_output") {
    tools.add(item["tools"]);
  } else if (type == "item_reference") {
    item.reject_unsupported("ternd stores no items, so set 'store' to false and send each whole");
  }
}

}  // namespace

Messages parse_input(const Field& instructions, const Field& input, ToolSet& tools) {
  Messages messages;
  if (const std::string_view text = instructions.string_or(""); !text.empty()) {
    messages.push_back({.role = Role::kSystem, .content = std::string(text)});
  }
  if (input.value().is_string()) {
    messages.push_back({.role = Role::kUser, .content = std::string(input.string())});
    return messages;
  }
  if (!input.is_array()) input.reject("must be a string or an array of items");
  const size_t newest = newest_from_user(input);
  for (size_t i = 0; i < input.size(); ++i) add_item(input.item(i), i == newest, messages, tools);
  if (messages.empty()) input.reject("must have a message");
  return messages;
}

}  // namespace ternd::api::responses
