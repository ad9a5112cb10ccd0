#include "server/api/openai/dialect.h"

#include "server/api/chat_fields.h"
#include "server/api/content_parts.h"

namespace ternd::api::openai {
namespace {

namespace json = boost::json;

Role parse_role(const Field& field) {
  const std::string_view role = field.string();
  if (role == "system" || role == "developer") return Role::kSystem;
  if (role == "user") return Role::kUser;
  if (role == "assistant") return Role::kAssistant;
  if (role == "tool" || role == "function") return Role::kTool;
  field.refuse("must be system, developer, user, assistant or tool");
}

void append_part(const Field& part, const PartPlace& place, ChatMessage& message) {
  const std::string_view type = part_type(part);
  if (message.role == Role::kAssistant && (type == "thinking" || type == "reasoning")) {
    for (const char* key : {"thinking", "reasoning", "text", "summary"}) {
      append_line(message.reasoning, content_text(part[key]));
    }
  } else if (type != "redacted_thinking") {
    append_line(message.content, part_text(part, place));
  }
}

void read_content(const Field& content, bool is_newest_from_user, PictureReader& pictures,
                  ChatMessage& message) {
  const PartPlace place{message.role == Role::kAssistant ? nullptr : &pictures,
                        is_newest_from_user};
  if (message.role == Role::kTool) {
    message.content = result_text(content, pictures);
  } else if (is_newest_from_user ? content.value().is_array() : is_list_of_parts(content)) {
    for (const Field& part : content) append_part(part, place, message);
  } else {
    message.content = content_text(content, place);
  }
}

ToolCall parse_past_call(const Field& function, std::string_view id, bool is_in_last_message) {
  const Field name = function["name"];
  return {.id = std::string(id),
          .name = std::string(is_in_last_message ? name.string() : name.string_or("unknown")),
          .arguments = function["input"] ? json::object{{"input", function["input"].value()}}
                                         : parse_past_arguments(function["arguments"])};
}

// Clients repeat the same reasoning under several of these names, so the first one counts.
std::string past_reasoning(const Field& message) {
  for (const char* key : {"reasoning_content", "reasoning", "thinking"}) {
    if (message[key].is_string() && !message[key].string().empty()) {
      return std::string(message[key].string());
    }
  }
  const Field details = message["reasoning_details"];
  if (!details.is_array()) return {};
  std::string text;
  for (const Field& detail : details) {
    append_line(text, content_text(detail["text"].or_else(detail["summary"])));
  }
  return text;
}

void read_assistant_fields(const Field& field, bool is_last, ChatMessage& message) {
  if (message.reasoning.empty()) message.reasoning = past_reasoning(field);
  append_line(message.content, content_text(field["refusal"]));
  const Field calls = field["tool_calls"];
  for (const Field& call : calls) {
    message.tool_calls.push_back(parse_past_call(call["custom"].or_else(call["function"]),
                                                 call["id"].string_or(""), is_last));
  }
  if (const Field call = field["function_call"]; call && calls.size() == 0) {
    message.tool_calls.push_back(parse_past_call(call, "", is_last));
  }
}

std::vector<ChatMessage> parse_messages(const Field& list, PictureReader& pictures) {
  if (!list.value().is_array() || list.size() == 0) list.refuse("must be an array of messages");
  std::vector<ChatMessage> messages;
  const size_t newest = newest_from_user(list);
  for (size_t i = 0; i < list.size(); ++i) {
    const Field field = list.item(i);
    ChatMessage& message = messages.emplace_back(ChatMessage{.role = parse_role(field["role"])});
    read_content(field["content"], i == newest, pictures, message);
    message.name = field["name"].string_or("");
    if (message.role == Role::kTool) message.tool_call_id = field["tool_call_id"].string_or("");
    if (message.role == Role::kAssistant)
      read_assistant_fields(field, i + 1 == list.size(), message);
  }
  return messages;
}

json::object without_nulls(const json::object& members) {
  json::object kept;
  for (const auto& member : members) {
    if (!member.value().is_null()) kept[member.key()] = member.value();
  }
  return kept;
}

json::array parse_tools(const Field& list) {
  json::array tools;
  for (const Field& tool : list) {
    if (tool["type"].string_or("function") != "function") {
      tool["type"].refuse_unsupported("every tool must be a function");
    }
    const Field function = tool["function"];
    if (function["name"].string().empty()) function["name"].refuse("must not be empty");
    json::object entry = tool.object();
    entry["function"] = without_nulls(function.object());
    tools.emplace_back(std::move(entry));
  }
  return tools;
}

ToolNames allowed_names(const Field& allowed) {
  ToolNames names;
  for (const Field& tool : allowed) names.emplace(tool["function"]["name"].string());
  return names;
}

void read_tool_choice(const Field& field, Conversation& conversation, ReplyRules& rules) {
  if (!field.is_object()) {
    rules.tool_choice = parse_tool_choice(field);
  } else if (const Field allowed = field["allowed_tools"]) {
    rules.tool_choice = parse_tool_choice(allowed["mode"]);
    keep_tools(allowed_names(allowed["tools"]), conversation, rules);
  } else if (field["type"].string_or("function") == "function") {
    rules.tool_choice = ToolChoice::kRequired;
    rules.required_tool = (field["name"] ? field : field["function"])["name"].string();
  } else {
    rules.tool_choice = parse_tool_choice(field["type"]);
  }
  apply_tool_choice(field, rules, conversation);
}

}  // namespace

Conversation parse_conversation(const Field& body, const json::object& default_kwargs,
                                PictureReader& pictures, ReplyRules& rules) {
  Conversation conversation{.messages = parse_messages(body["messages"], pictures),
                            .tools = parse_tools(body["tools"]),
                            .template_kwargs = parse_template_kwargs(body, default_kwargs),
                            .add_generation_prompt = body["add_generation_prompt"].boolean_or(true),
                            .continues_answer = body["continue_final_message"].boolean_or(true)};
  if (body["functions"].size() > 0) body["functions"].refuse_unsupported("send 'tools' instead");
  read_tool_choice(body["tool_choice"], conversation, rules);
  rules.parallel_calls = body["parallel_tool_calls"].boolean_or(true);
  read_reasoning(body, conversation, rules);
  return conversation;
}

}  // namespace ternd::api::openai
