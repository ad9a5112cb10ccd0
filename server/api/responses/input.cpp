#include "server/api/responses/input.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/api/chat_fields.h"
#include "server/api/content_parts.h"

namespace ternd::api::responses {
namespace {

using Messages = std::vector<ChatMessage>;

constexpr size_t kMaxOpeningMessages = 64;  // bounds the search for a first turn

void add_message(const Field& item, const PartPlace& place, Messages& messages) {
  const std::string_view role = item["role"].string();
  std::string text = content_text(item["content"], role == "assistant" ? PartPlace() : place);
  if (role == "assistant") {
    append_paragraph(assistant_turn(messages).content, text);
  } else if (role == "user") {
    messages.push_back({.role = Role::kUser, .content = std::move(text)});
  } else if (role == "system" || role == "developer") {
    messages.push_back({.role = Role::kSystem, .content = std::move(text)});
  } else {
    item["role"].refuse("must be system, developer, user or assistant");
  }
}

// What another service encrypted is lost, but its summary is not.
void add_reasoning(const Field& item, Messages& messages) {
  const std::string text = content_text(item[item["content"].size() > 0 ? "content" : "summary"]);
  if (!text.empty()) append_paragraph(assistant_turn(messages).reasoning, text);
}

void add_call(const Field& item, boost::json::object arguments, Messages& messages) {
  assistant_turn(messages).tool_calls.push_back({.id = std::string(item["call_id"].string_or("")),
                                                 .name = flat_name(item),
                                                 .arguments = std::move(arguments)});
}

void add_result(const Field& item, std::string text, Messages& messages) {
  messages.push_back({.role = Role::kTool,
                      .content = std::move(text),
                      .tool_call_id = std::string(item["call_id"].string_or(""))});
}

// Codex calls a task encrypted even when a model such as ours wrote it, in plain words.
std::string agent_part_text(const Field& part, PictureReader& pictures) {
  constexpr std::string_view kCipherStart = "gAAAAA";
  if (part_type(part) != "encrypted_content") return part_text(part, {&pictures});
  const std::string text = content_text(part["encrypted_content"]);
  return text.starts_with(kCipherStart) ? "[encrypted content omitted]" : text;
}

// What one of Codex's agents tells another.
void add_agent_message(const Field& item, PictureReader& pictures, Messages& messages) {
  std::string text;
  if (item["author"]) append_line(text, "From: " + content_text(item["author"]));
  if (item["recipient"]) append_line(text, "To: " + content_text(item["recipient"]));
  const Field content = item["content"].or_else(item["text"]);
  if (is_list_of_parts(content)) {
    for (const Field& part : content) append_line(text, agent_part_text(part, pictures));
  } else {
    append_line(text, content_text(content));
  }
  messages.push_back({.role = Role::kUser, .content = std::move(text)});
}

// Tools that come before the first turn join the request's own. Later ones are shown in place.
void add_tools(const Field& item, Messages& messages, ToolSet& tools) {
  const auto is_system = [](const ChatMessage& message) { return message.role == Role::kSystem; };
  if (messages.size() <= kMaxOpeningMessages && std::ranges::all_of(messages, is_system)) {
    return tools.add(item["tools"]);
  }
  std::string text = tools.introduce(item["tools"]);
  if (item["call_id"]) {
    add_result(item, std::move(text), messages);
  } else if (!text.empty()) {
    messages.push_back({.role = Role::kSystem, .content = std::move(text)});
  }
}

// The model reads an unknown item, such as a hosted tool's work, without its bookkeeping.
void add_other_item(const Field& item, std::string_view type, Messages& messages) {
  boost::json::object members;
  for (const auto& member : item.object()) {
    const std::string_view key = member.key();
    const bool is_picture = type == "image_generation_call" && key == "result";
    if (is_picture || member.value().is_null() || key.starts_with("encrypted_")) continue;
    if (key != "type" && key != "id" && key != "call_id" && key != "status")
      members[key] = member.value();
  }
  if (item["call_id"] && type.ends_with("_call")) {
    assistant_turn(messages).tool_calls.push_back(
        {.id = std::string(item["call_id"].string()),
         .name = std::string(type.substr(0, type.rfind('_'))),
         .arguments = item["arguments"] ? parse_past_arguments(item["arguments"]) : members});
  } else if (!members.empty()) {
    std::string text = fmt::format("{}: {}", type, readable_json(std::move(members)));
    if (type.ends_with("_call")) return append_paragraph(assistant_turn(messages).content, text);
    messages.push_back({.role = Role::kSystem, .content = std::move(text)});
  }
}

void add_item(const Field& item, const PartPlace& place, Messages& messages, ToolSet& tools) {
  const std::string_view type = item_type(item);
  if (type == "message") {
    add_message(item, place, messages);
  } else if (type == "reasoning") {
    add_reasoning(item, messages);
  } else if (type == "function_call") {
    add_call(item, parse_past_arguments(item["arguments"]), messages);
  } else if (type == "custom_tool_call") {
    add_call(item, {{kInputParameter, item["input"].string_or("")}}, messages);
  } else if (type == "agent_message") {
    add_agent_message(item, *place.pictures, messages);
  } else if (type == "additional_tools" || type == "tool_search_output") {
    add_tools(item, messages, tools);
  } else if (type.ends_with("_call_output")) {
    add_result(item, result_text(item["output"], *place.pictures), messages);
  } else if (type == "item_reference") {
    item.refuse("refers to no stored item");
  } else {
    add_other_item(item, type, messages);
  }
}

}  // namespace

Messages parse_input(const Field& instructions, const History& history, const Field& input,
                     ToolSet& tools, PictureReader& pictures) {
  Messages messages;
  if (const std::string_view text = instructions.string_or(""); !text.empty()) {
    messages.push_back({.role = Role::kSystem, .content = std::string(text)});
  }
  for (const boost::json::value& item : history.earlier) {
    add_item(Field(item, input.json_depth()), {&pictures}, messages, tools);
  }
  if (!input && !history.earlier.empty()) return messages;
  if (input.value().is_string()) {
    messages.push_back({.role = Role::kUser, .content = std::string(input.string())});
    return messages;
  }
  if (!input.is_array()) input.refuse("must be a string or an array of items");
  const size_t newest = newest_from_user(input);
  for (size_t i = 0; i < input.size(); ++i) {
    const auto stored = history.referenced.find(i);
    const bool is_reference = stored != history.referenced.end();
    add_item(is_reference ? Field(stored->second, input.json_depth()) : input.item(i),
             {&pictures, i == newest}, messages, tools);
  }
  if (messages.empty()) input.refuse("must have a message");
  return messages;
}

}  // namespace ternd::api::responses
