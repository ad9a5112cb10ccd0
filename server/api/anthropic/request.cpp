#include "server/api/anthropic/dialect.h"

#include "server/api/anthropic/messages.h"
#include "server/api/chat_fields.h"

namespace ternd::api::anthropic {
namespace {

void read_tool_choice(const Field& field, ReplyRules& rules) {
  const std::string_view type = field["type"].string_or("auto");
  if (type == "none") {
    rules.tool_choice = ToolChoice::kNone;
  } else if (type == "any" || type == "tool") {
    rules.tool_choice = ToolChoice::kRequired;
  } else if (type != "auto") {
    field["type"].refuse("must be auto, any, tool or none");
  }
  if (type == "tool") rules.required_tool = field["name"].string();
  rules.parallel_calls = !field["disable_parallel_tool_use"].boolean_or(false);
}

void read_output_format(const Field& body, ReplyRules& rules) {
  const Field current = body["output_config"]["format"];
  const Field format = current ? current : body["output_format"];
  read_response_format(format, format, current ? "output_config.format" : "output_format", rules);
}

}  // namespace

CompletionRequest parse_request(const Field& body, const RequestDefaults& defaults) {
  CompletionRequest request = parse_common_fields(
      body, defaults,
      {.max_tokens_names = {"max_tokens"},
       .refused = {"echo", "logprobs", "top_logprobs", "n_indent", "t_max_predict_ms"}});
  if (request.choices > 1) body["n"].refuse_unsupported("this route gives one choice");
  Tools tools(body["tools"]);
  PictureReader pictures = defaults.picture_reader();
  Conversation conversation{
      .messages = parse_messages(body["system"], body["messages"], tools, pictures),
      .tools = tools.functions(),
      .template_kwargs = parse_template_kwargs(body, defaults.template_kwargs),
      .unlisted_tools = tools.deferred()};
  read_reasoning(body, conversation, request.rules);
  read_output_format(body, request.rules);
  read_tool_choice(body["tool_choice"], request.rules);
  apply_tool_choice(body["tool_choice"], request.rules, conversation);
  set_conversation(std::move(conversation), pictures, request);
  request.input_field = "messages";
  return request;
}

}  // namespace ternd::api::anthropic
