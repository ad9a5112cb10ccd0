#include "server/api/anthropic/request.h"

#include "server/api/anthropic/messages.h"
#include "server/api/chat_fields.h"

namespace ternd::api::anthropic {
namespace {

// Clients run these, but only Anthropic's own models know their parameters.
bool has_built_in_schema(std::string_view type) {
  return type.starts_with("bash_") || type.starts_with("text_editor_") ||
         type.starts_with("computer_") || type.starts_with("memory_");
}

// Tools that Anthropic's servers would run, such as web search, are left out.
boost::json::array parse_tools(const Field& list) {
  boost::json::array tools;
  for (size_t i = 0; i < list.size(); ++i) {
    const Field tool = list.item(i);
    const std::string_view type = tool["type"].string_or("custom");
    if (type == "custom" || tool["input_schema"]) {
      tools.emplace_back(function_tool(tool, tool["input_schema"]));
    } else if (has_built_in_schema(type)) {
      tool["type"].reject_unsupported("the model needs the tool's 'input_schema'");
    }
  }
  return tools;
}

void read_tool_choice(const Field& choice, ReplyRules& rules) {
  const std::string_view type = choice["type"].string_or("auto");
  if (type == "none") {
    rules.tool_choice = ToolChoice::kNone;
  } else if (type == "any" || type == "tool") {
    rules.tool_choice = ToolChoice::kRequired;
  } else if (type != "auto") {
    choice["type"].reject("must be auto, any, tool or none");
  }
  if (type == "tool") rules.required_tool = choice["name"].string();
  rules.parallel_calls = !choice["disable_parallel_tool_use"].boolean_or(false);
}

void read_output_format(const Field& body, ReplyRules& rules) {
  const Field current = body["output_config"]["format"];
  const Field format = current ? current : body["output_format"];
  read_response_format(format, format, current ? "output_config.format" : "output_format", rules);
}

}  // namespace

CompletionRequest parse_request(const Field& body, const openai::RequestDefaults& defaults) {
  CompletionRequest request = openai::parse_shared_fields(body, defaults);
  if (request.choices > 1) body["n"].reject_unsupported("this route gives one choice");
  request.max_tokens = body["max_tokens"].limit_or(request.max_tokens, 0);
  request.stops = openai::parse_stops(body["stop_sequences"]);
  Conversation conversation{
      .messages = parse_messages(body["system"], body["messages"]),
      .tools = parse_tools(body["tools"]),
      .template_kwargs = parse_template_kwargs(body, defaults.template_kwargs)};
  read_reasoning(body, conversation, request.rules);
  read_output_format(body, request.rules);
  read_tool_choice(body["tool_choice"], request.rules);
  settle_tool_choice(body["tool_choice"], request.rules, conversation);
  request.input = std::move(conversation);
  request.input_field = "messages";
  return request;
}

}  // namespace ternd::api::anthropic
