#include "server/api/responses/dialect.h"

#include "server/api/chat_fields.h"
#include "server/api/responses/input.h"

namespace ternd::api::responses {
namespace {

namespace json = boost::json;

void refuse_unsupported_fields(const Field& body) {
  const auto refuse_if_set = [&](std::string_view key, std::string_view reason) {
    if (body[key] && body[key].value() != "") body[key].refuse_unsupported(reason);
  };
  refuse_if_set("conversation", "send 'previous_response_id', or the whole history as 'input'");
  refuse_if_set("prompt", "ternd stores no prompts, so send the text as 'instructions'");
  if (body["background"].boolean_or(false)) {
    body["background"].refuse_unsupported("a reply is made only while its client waits");
  }
  if (body["top_logprobs"].limit_or(0, 0) > 0) {
    body["top_logprobs"].refuse_unsupported("log-probabilities come from /v1/chat/completions");
  }
  for (const Field& item : body["include"]) {
    if (item.string_or("") != "message.output_text.logprobs") continue;
    item.refuse_unsupported("log-probabilities come from /v1/chat/completions");
  }
}

ToolNames allowed_names(const Field& list) {
  ToolNames names;
  for (const Field& tool : list) {
    if (tool["name"]) names.insert(flat_name(tool));
  }
  return names;
}

void read_tool_choice(const Field& field, Conversation& conversation, ReplyRules& rules) {
  if (!field || field.is_string()) {
    rules.tool_choice = parse_tool_choice(field);
  } else if (const std::string_view type = field["type"].string(); type == "allowed_tools") {
    rules.tool_choice = parse_tool_choice(field["mode"]);
    keep_tools(allowed_names(field["tools"]), conversation, rules);
  } else if (type == "function" || type == "custom") {
    rules.tool_choice = ToolChoice::kRequired;
    rules.required_tool = flat_name(field);
  } else {
    field.refuse_unsupported("ternd has no hosted tools");
  }
  apply_tool_choice(field, rules, conversation);
}

json::object repeated_settings(const Field& body, const SamplingParams& sampling) {
  json::object settings{{"instructions", nullptr},
                        {"max_output_tokens", nullptr},
                        {"metadata", json::object()},
                        {"parallel_tool_calls", true},
                        {"previous_response_id", nullptr},
                        {"reasoning", nullptr},
                        {"temperature", sampling.temperature},
                        {"text", json::object{{"format", json::object{{"type", "text"}}}}},
                        {"tool_choice", "auto"},
                        {"tools", json::array()},
                        {"top_p", sampling.top_p}};
  for (auto& setting : settings) {
    if (const Field given = body[setting.key()]) setting.value() = given.value();
  }
  settings["truncation"] = "disabled";
  return settings;
}

}  // namespace

Request parse_request(const Field& body, const RequestDefaults& defaults, const History& history) {
  refuse_unsupported_fields(body);
  CompletionRequest request =
      parse_common_fields(body, defaults,
                          {.max_tokens_names = {"max_output_tokens"},
                           .least_max_tokens = 1,
                           .refused = {"echo", "logprobs", "n_indent", "t_max_predict_ms"}});
  if (request.choices > 1) body["n"].refuse_unsupported("this route gives one choice");
  ToolSet tools;
  tools.add(body["tools"]);
  PictureReader pictures = defaults.picture_reader();
  Conversation conversation{
      .messages = parse_input(body["instructions"], history, body["input"], tools, pictures),
      .tools = tools.functions(),
      .template_kwargs = parse_template_kwargs(body, defaults.template_kwargs),
      .unlisted_tools = tools.introduced()};
  read_reasoning(body, conversation, request.rules);
  const Field format = body["text"]["format"];
  read_response_format(format, format, "text.format", request.rules);
  request.rules.tool_grammars = tools.grammars();
  request.rules.parallel_calls = body["parallel_tool_calls"].boolean_or(true);
  read_tool_choice(body["tool_choice"], conversation, request.rules);
  set_conversation(std::move(conversation), pictures, request);
  request.input_field = "input";
  json::object settings = repeated_settings(body, request.sampling);
  return {std::move(request), std::move(tools), std::move(settings)};
}

}  // namespace ternd::api::responses
