#include "server/chat/template_variables.h"

#include <boost/json/value.hpp>
#include <optional>
#include <utility>

#include "server/chat/prompt_pictures.h"
#include "server/jinja/json.h"

namespace ternd {
namespace {

using jinja::Map;
using jinja::Origin;
using jinja::Value;

Value foreign(std::string_view text) { return jinja::Text(text, Origin::kForeign); }

std::string_view role_name(Role role) {
  switch (role) {
    case Role::kSystem: return "system";
    case Role::kUser: return "user";
    case Role::kAssistant: return "assistant";
    default: return "tool";
  }
}

void set_unless_empty(Map& fields, std::string_view key, std::string_view text) {
  if (!text.empty()) fields.set(key, foreign(text));
}

Value describe(const ToolCall& call) {
  Map function;
  function.set("name", foreign(call.name));
  function.set("arguments", jinja::from_json(call.arguments, Origin::kForeign));
  Map fields;
  set_unless_empty(fields, "id", call.id);
  fields.set("type", Value::string("function"));
  fields.set("function", std::move(function));
  return fields;
}

Value describe_part(const char* type, std::optional<jinja::Text> text) {
  Map fields;
  fields.set("type", Value::string(type));
  if (text) fields.set("text", std::move(*text));
  return fields;
}

Value describe_content(std::string_view content, const ConversationPictures& pictures,
                       const VariableStyle& style) {
  const bool has_pictures =
      !pictures.prompts.empty() && content.find(kPictureMark) != std::string_view::npos;
  if (!has_pictures && !style.needs_parts) return foreign(content);
  const bool lists_pictures = has_pictures && style.shows(pictures);
  jinja::Values parts;
  jinja::Text text;
  for (const ContentPart& part :
       has_pictures ? split_content(content) : std::vector{ContentPart{content}}) {
    if (!part.picture) {
      text.append(part.text, Origin::kForeign);
    } else if (!lists_pictures) {
      text.append(usual_picture_markup(pictures.marker));
    } else {
      if (!text.empty()) parts.push_back(describe_part("text", std::exchange(text, {})));
      parts.push_back(describe_part("image", std::nullopt));
    }
  }
  if (!lists_pictures && !style.needs_parts) return text;
  if (!text.empty() || parts.empty()) parts.push_back(describe_part("text", std::move(text)));
  return parts;
}

Value describe(const ChatMessage& message, const ConversationPictures& pictures,
               const VariableStyle& style) {
  Map fields;
  fields.set("role", Value::string(role_name(message.role)));
  fields.set("content", describe_content(message.content, pictures, style));
  set_unless_empty(fields, "name", message.name);
  set_unless_empty(fields, "reasoning_content", message.reasoning);
  if (style.has_thinking) set_unless_empty(fields, "thinking", message.reasoning);
  set_unless_empty(fields, "tool_call_id", message.tool_call_id);
  jinja::Values calls;
  for (const ToolCall& call : message.tool_calls) calls.push_back(describe(call));
  if (!calls.empty()) fields.set("tool_calls", std::move(calls));
  return fields;
}

Value spelling(std::optional<Token> token, const Tokenizer& tokenizer) {
  return Value::string(token ? tokenizer.piece(*token) : "");
}

}  // namespace

Map template_variables(const Conversation& conversation, const Tokenizer& tokenizer,
                       const VariableStyle& style) {
  Map variables;
  variables.set("bos_token", spelling(tokenizer.bos(), tokenizer));
  variables.set("eos_token", spelling(tokenizer.eos(), tokenizer));
  for (const auto& member : conversation.template_kwargs) {
    const std::string_view name = member.key();
    const Origin origin = name.ends_with("_token") ? Origin::kTemplate : Origin::kForeign;
    variables.set(name, jinja::from_json(member.value(), origin));
  }
  jinja::Values messages;
  for (const ChatMessage& message : conversation.messages) {
    messages.push_back(describe(message, conversation.pictures, style));
  }
  variables.set("messages", std::move(messages));
  if (!conversation.tools.empty()) {
    variables.set("tools", jinja::from_json(conversation.tools, Origin::kForeign));
  }
  variables.set("add_generation_prompt", conversation.add_generation_prompt);
  return variables;
}

}  // namespace ternd
