#include "server/api/ollama/dialect.h"

#include <algorithm>
#include <utility>

#include "engine/base/values.h"
#include "server/api/chat_fields.h"
#include "server/api/constraint_fields.h"
#include "server/api/content_parts.h"
#include "server/api/openai/dialect.h"

namespace ternd::api::ollama {
namespace {

namespace json = boost::json;

// These are read apart from the options.
constexpr std::string_view kOwnFields[] = {
    "context", "format", "images", "logprobs", "messages", "model", "options",
    "prompt",  "stream", "suffix", "system",   "template", "tools", "top_logprobs"};

// Options have the names that other dialects' fields have. One that a client put beside `options`
// counts too, where Ollama would ignore it.
json::value gather_options(const Field& body) {
  json::object options;
  for (const auto& member : body.object()) {
    const std::string_view key = member.key();
    if (std::ranges::count(kOwnFields, key) == 0) options[key] = member.value();
  }
  if (body["options"]) {
    for (const auto& member : body["options"].object()) {
      if (!member.value().is_null()) options[member.key()] = member.value();
    }
  }
  // To Ollama, 0 and -2 mean no limit, as -1 does.
  if (const json::value* limit = options.if_contains("num_predict")) {
    if (whole_number(*limit).value_or(1) <= 0) options["num_predict"] = -1;
  }
  json::object root;
  root["options"] = std::move(options);
  return root;
}

void read_format(const Field& format, ReplyRules& rules) {
  if (!format || format.value() == "") return;
  if (!format.is_object() && format.value() != "json") {
    format.refuse("must be \"json\" or a JSON Schema");
  }
  // As with `response_format`, the schema may be in another field too, or only there.
  if (rules.schema && (format.is_string() || rules.schema == format.value())) return;
  refuse_second_constraint(format, rules);
  rules.schema = format.is_object() ? format.object() : json::object{{"type", "object"}};
  rules.schema_field = format.path();
}

CompletionRequest parse_shared_fields(const Field& body, const RequestDefaults& defaults) {
  const json::value root = gather_options(body);
  const Field options = Field(root, body.json_depth())["options"];
  CompletionRequest request = parse_common_fields(
      options, defaults,
      {.max_tokens_names = {"num_predict"}, .refused = {"echo", "n_indent", "t_max_predict_ms"}});
  if (request.choices > 1) options["n"].refuse_unsupported("this route gives one choice");
  request.stream = body["stream"].boolean_or(true);
  read_format(body["format"], request.rules);
  const int alternatives = body["top_logprobs"].integer_or(0, 0, kMaxTopLogprobs);
  if (body["logprobs"].boolean_or(false)) request.top_logprobs = alternatives;
  return request;
}

// Returns what stands for the pictures in a message. If the model cannot read one in the history,
// that is a placeholder, since the client will send it with every later turn.
std::string read_images(const Field& images, const PartPlace& place) {
  const bool reads_pictures = place.pictures != nullptr && place.pictures->is_on();
  if (!reads_pictures && place.is_newest_from_user && images.size() > 0) {
    images.refuse_unsupported("ternd reads text only with this model, not image input");
  }
  std::string text;
  for (const Field& image : images) {
    append_line(text, reads_pictures ? place.pictures->read_text(image, image.string())
                                     : "[image omitted]");
  }
  return text;
}

// As in Ollama, pictures precede a message's text. A placeholder follows it.
void add_images(const Field& images, const PartPlace& place, ChatMessage& message) {
  std::string text = read_images(images, place);
  if (text.starts_with(kPictureMark)) std::swap(text, message.content);
  append_line(message.content, text);
}

// Gives the message in OpenAI's form, without its pictures.
json::object chat_message(const Field& message) {
  json::object converted;
  for (const auto& member : message.object()) {
    if (member.key() != "images") converted[member.key()] = member.value();
  }
  converted["role"] = lower_case(message["role"].string());
  if (!message["content"]) converted["content"] = "";
  if (message["tool_name"]) converted["name"] = message["tool_name"].string();
  return converted;
}

json::value chat_body(const Field& body) {
  json::array messages;
  for (const Field& message : body["messages"]) messages.emplace_back(chat_message(message));
  json::object converted;
  for (const auto& member : body.object()) {
    if (member.key() != "messages") converted[member.key()] = member.value();
  }
  converted["messages"] = std::move(messages);
  return converted;
}

// Editors send this template to turn the model's own off.
bool is_bare_template(std::string_view text) {
  return text == "{{ .Prompt }}" || text == "{{.Prompt}}";
}

Conversation single_turn(const Field& body, const RequestDefaults& defaults, ReplyRules& rules) {
  Conversation conversation{.template_kwargs =
                                parse_template_kwargs(body, defaults.template_kwargs)};
  if (const std::string_view system = body["system"].string_or(""); !system.empty()) {
    conversation.messages.push_back({.role = Role::kSystem, .content = std::string(system)});
  }
  conversation.messages.push_back(
      {.role = Role::kUser, .content = std::string(body["prompt"].string_or(""))});
  read_reasoning(body, conversation, rules);
  return conversation;
}

}  // namespace

CompletionRequest parse_chat_request(const Field& body, const RequestDefaults& defaults) {
  CompletionRequest request = parse_shared_fields(body, defaults);
  const json::value converted = chat_body(body);
  PictureReader pictures = defaults.picture_reader();
  Conversation conversation = openai::parse_conversation(
      Field(converted, body.json_depth()), defaults.template_kwargs, pictures, request.rules);
  const Field list = body["messages"];
  const size_t newest = newest_from_user(list);
  for (size_t i = 0; i < list.size(); ++i) {
    ChatMessage& message = conversation.messages[i];
    add_images(list.item(i)["images"],
               {message.role == Role::kAssistant ? nullptr : &pictures, i == newest}, message);
  }
  set_conversation(std::move(conversation), pictures, request);
  request.input_field = "messages";
  return request;
}

CompletionRequest parse_generate_request(const Field& body, const RequestDefaults& defaults) {
  CompletionRequest request = parse_shared_fields(body, defaults);
  request.input_field = "prompt";
  if (body["tools"].size() > 0) body["tools"].refuse_unsupported("only /api/chat takes tools");
  const std::string_view own_template = body["template"].string_or("");
  if (!own_template.empty() && !is_bare_template(own_template)) {
    body["template"].refuse_unsupported("render the prompt yourself, and set 'raw' to true");
  }
  const Field context = body["context"];
  if (body["raw"].boolean_or(false) || !own_template.empty() ||
      !body["suffix"].string_or("").empty()) {
    constexpr std::string_view kReason =
        "with 'raw', 'template' or 'suffix' there is only a prompt";
    if (!body["system"].string_or("").empty()) body["system"].refuse_unsupported(kReason);
    if (context.size() > 0) context.refuse_unsupported(kReason);
    if (body["images"].size() > 0) body["images"].refuse_unsupported(kReason);
    request.input = std::vector<RawPrompt>{std::string(body["prompt"].string_or(""))};
    return request;
  }
  Conversation conversation = single_turn(body, defaults, request.rules);
  PictureReader pictures = defaults.picture_reader();
  add_images(body["images"], {&pictures, true}, conversation.messages.back());
  set_conversation(std::move(conversation), pictures, request);
  if (context) request.earlier_tokens = context.tokens(defaults.vocabulary);
  request.reports_tokens = true;  // for the reply's `context`
  return request;
}

}  // namespace ternd::api::ollama
