#include "server/api/chat_fields.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>
#include <limits>

#include "engine/base/values.h"
#include "server/api/constraint_fields.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

// Some clients send `reasoning` or `thinking` as a boolean or a word.
Field member_if_object(const Field& field, std::string_view key) {
  return field.is_object() ? field[key] : Field();
}

// Returns nothing unless the field is a boolean, or a word for one.
std::optional<bool> read_switch(const Field& field) {
  if (field && field.value().is_bool()) return field.value().get_bool();
  const std::string word = field.is_string() ? lower_case(field.string()) : "";
  if (word == "on" || word == "enabled" || word == "true") return true;
  if (word == "off" || word == "disabled" || word == "false") return false;
  return std::nullopt;
}

// Returns nothing for a value that leaves the effort to the server.
std::optional<ReasoningEffort> read_effort(const Field& field) {
  if (!field || field.is_object() || read_switch(field).has_value()) return std::nullopt;
  const std::string word = lower_case(field.string());
  if (word.empty() || word == "auto" || word == "default" || word == "adaptive") {
    return std::nullopt;
  }
  if (const auto effort = find_effort(word == "ultra" ? "max" : word)) return effort;
  field.refuse(fmt::format("must be one of {}", fmt::join(kEffortNames, ", ")));
}

std::optional<ReasoningEffort> parse_effort(const Field& body) {
  for (const Field& field : {body["reasoning_effort"], body["think"], body["reasoning"],
                             body["thinking"], member_if_object(body["reasoning"], "effort"),
                             member_if_object(body["output_config"], "effort")}) {
    if (field.is_string() && read_switch(field) == false) return ReasoningEffort::kNone;
    if (const auto effort = read_effort(field)) return effort;
  }
  // A template may know words of its own, and gets them as they are.
  const Field variable = body["chat_template_kwargs"]["reasoning_effort"];
  if (!variable.is_string()) return std::nullopt;
  return read_switch(variable) == false ? ReasoningEffort::kNone : find_effort(variable.string());
}

std::optional<bool> parse_thinks(const Field& body) {
  for (const Field& field :
       {body["chat_template_kwargs"]["enable_thinking"], body["enable_thinking"], body["thinking"],
        body["think"], body["reasoning"], member_if_object(body["reasoning"], "enabled"),
        body["reasoning_effort"], member_if_object(body["reasoning"], "effort")}) {
    if (const std::optional<bool> thinks = read_switch(field)) return thinks;
  }
  const Field type = member_if_object(body["thinking"], "type");
  if (!type) return std::nullopt;
  return type.string() != "disabled";
}

// llama-server spells "no limit" as -1.
std::optional<int> parse_budget(const Field& body) {
  for (const Field& field :
       {body["thinking_budget_tokens"], member_if_object(body["thinking"], "budget_tokens"),
        member_if_object(body["reasoning"], "max_tokens"), body["thinking_token_budget"],
        body["reasoning_budget_tokens"], body["reasoning_budget"], body["thinking_budget"]}) {
    if (!field) continue;
    const int budget = field.limit_or(0, -1);
    return budget < 0 ? std::numeric_limits<int>::max() : budget;
  }
  return std::nullopt;
}

}  // namespace

json::object parse_template_kwargs(const Field& body, json::object defaults) {
  if (const Field kwargs = body["chat_template_kwargs"]) {
    for (const auto& member : kwargs.object()) {
      if (!member.value().is_null()) defaults[member.key()] = member.value();
    }
  }
  return defaults;
}

void read_reasoning(const Field& body, Conversation& conversation, ReplyRules& rules) {
  conversation.effort = parse_effort(body);
  conversation.thinks = parse_thinks(body);
  rules.reasoning_budget = parse_budget(body);
}

ChatMessage& assistant_turn(std::vector<ChatMessage>& messages) {
  if (messages.empty() || messages.back().role != Role::kAssistant) {
    messages.push_back({.role = Role::kAssistant});
  }
  return messages.back();
}

json::object parse_past_arguments(const Field& arguments) {
  if (!arguments) return {};
  if (arguments.is_object()) return arguments.object();
  if (arguments.is_string()) {
    if (arguments.string().find_first_not_of(" \t\r\n") == std::string_view::npos) return {};
    std::optional<json::value> parsed = try_parse_json(arguments.string(), arguments.json_depth());
    if (parsed && parsed->is_object()) return std::move(parsed->get_object());
  }
  return {{"raw_arguments", arguments.value()}};
}

json::object function_tool(const Field& function, const Field& parameters) {
  const Field name = function["name"];
  if (name.string().empty()) name.refuse("must not be empty");
  json::object entry{{"name", name.string()}};
  if (function["description"]) entry["description"] = function["description"].string();
  if (parameters) entry["parameters"] = parameters.object();
  if (function["input_examples"]) entry["input_examples"] = function["input_examples"].value();
  if (function["strict"].boolean_or(false)) entry["strict"] = true;
  return {{"type", "function"}, {"function", std::move(entry)}};
}

ToolChoice parse_tool_choice(const Field& mode) {
  if (!mode || mode.value() == "auto") return ToolChoice::kAuto;
  if (mode.value() == "none") return ToolChoice::kNone;
  if (mode.value() == "required" || mode.value() == "any") return ToolChoice::kRequired;
  mode.refuse("must be auto, none, required or a function");
}

void keep_tools(const ToolNames& names, Conversation& conversation, ReplyRules& rules) {
  rules.passes_other_calls = false;
  json::array& tools = conversation.tools;
  const auto is_withdrawn = [&](const json::value& tool) {
    return !names.contains(tool_name(tool));
  };
  tools.erase(std::remove_if(tools.begin(), tools.end(), is_withdrawn), tools.end());
}

void apply_tool_choice(const Field& field, const ReplyRules& rules, Conversation& conversation) {
  if (rules.tool_choice == ToolChoice::kNone) conversation.tools.clear();
  if (rules.tool_choice != ToolChoice::kRequired) return;
  if (conversation.tools.empty()) field.refuse("requires a call, but there are no tools");
  const auto is_required = [&](const json::value& tool) {
    return tool_name(tool) == *rules.required_tool;
  };
  if (rules.required_tool && std::ranges::none_of(conversation.tools, is_required)) {
    field.refuse("names a function that is not among the tools");
  }
  if (rules.required_tool) conversation.unlisted_tools.erase(*rules.required_tool);
}

void read_response_format(const Field& format, const Field& details, std::string_view name,
                          ReplyRules& rules) {
  const std::string_view type = format["type"].string_or("text");
  if (type == "text") return;
  if (type != "json_object" && type != "json_schema") {
    format.refuse("must have the type text, json_object or json_schema");
  }
  // llama-server also takes a schema beside the type.
  const Field schema = details["schema"].or_else(format["schema"]);
  if (!schema && type == "json_schema") details.or_else(format).refuse("needs a 'schema'");
  // Clients ask for JSON in this field while they give its schema in another, or twice over.
  if (!schema && rules.schema) return;
  if (!schema || rules.schema != schema.value()) refuse_second_constraint(format, rules);
  rules.schema = schema ? schema.object() : json::object{{"type", "object"}};
  rules.strict_schema = details["strict"].boolean_or(false);
  rules.schema_field = name;
}

}  // namespace ternd::api
