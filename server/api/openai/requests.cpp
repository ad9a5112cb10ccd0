#include "server/api/openai/dialect.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/api/chat_fields.h"
#include "server/api/foreign_fields.h"
#include "server/api/openai/messages.h"
#include "server/api/sampling_fields.h"

namespace ternd::api::openai {
namespace {

constexpr int kMaxChoices = 128;
constexpr size_t kMaxSequences = 1024;  // prompts times choices
constexpr size_t kMaxBiases = 1 << 22;  // over all sequences, since each keeps its own
constexpr size_t kMaxStops = 64;
constexpr size_t kMaxStopBytes = 1024;
constexpr size_t kMaxSaltBytes = 1024;

RawPrompt parse_prompt(const Field& field, int vocabulary) {
  if (!Field(field.value()).is_string() && !field.is_array()) {
    field.refuse("must be a string or an array of token ids");
  }
  if (field.is_string() ? field.string().empty() : field.size() == 0) {
    field.refuse("must not be empty");
  }
  if (field.is_string()) return std::string(field.string());
  return field.tokens(vocabulary);
}

std::vector<RawPrompt> parse_prompts(const Field& field, int choices, int vocabulary) {
  const bool is_list = field.is_array() && (field.item(0).is_string() || field.item(0).is_array());
  if (!is_list) return {parse_prompt(field, vocabulary)};
  if (field.size() * choices > kMaxSequences) {
    field.refuse(fmt::format("times 'n' may give up to {} choices", kMaxSequences));
  }
  std::vector<RawPrompt> prompts;
  for (const Field& item : field) prompts.push_back(parse_prompt(item, vocabulary));
  return prompts;
}

void check_bias_total(const Field& body, const CompletionRequest& request, size_t prompts) {
  if (request.sampling.logit_bias.size() * request.choices * prompts > kMaxBiases) {
    body["logit_bias"].refuse(
        fmt::format("times the number of choices may have up to {} entries", kMaxBiases));
  }
}

// A string or a list of them.
void add_stops(const Field& field, std::vector<std::string>& stops) {
  const auto add = [&](const boost::json::value& stop) {
    if (!Field(stop).is_string()) field.refuse("must be a string or an array of strings");
    if (std::ranges::find(stops, std::string_view(stop.get_string())) != stops.end()) return;
    if (stops.size() == kMaxStops || stop.get_string().size() > kMaxStopBytes) {
      field.refuse(fmt::format("may have up to {} strings of {} bytes", kMaxStops, kMaxStopBytes));
    }
    stops.emplace_back(stop.get_string());
  };
  if (field.is_array() && field.size() > kMaxStops)
    field.refuse(fmt::format("may have up to {} strings", kMaxStops));
  if (field.is_array()) {
    for (const boost::json::value& stop : field.value().get_array()) add(stop);
  } else if (field) {
    add(field.value());
  }
}

}  // namespace

CompletionRequest parse_shared_fields(const Field& body, const RequestDefaults& defaults) {
  refuse_foreign_fields(body);
  const Field model = body["model"];
  if (model && !model.is_string()) model.refuse("must be a string");
  const Field salt = body["cache_salt"];
  if (salt.string_or("").size() > kMaxSaltBytes) {
    salt.refuse(fmt::format("may have up to {} bytes", kMaxSaltBytes));
  }
  CompletionRequest request{.rules = {.json_depth = body.json_depth()}};
  request.choices = body["n_cmpl"].or_else(body["n"]).integer_or(1, 1, kMaxChoices);
  if (body["best_of"].limit_or(1, 1) > request.choices) {
    body["best_of"].refuse_unsupported("choices are not ranked, so it may not exceed 'n'");
  }
  request.sampling = parse_sampling(body, defaults.sampling, defaults.vocabulary);
  for (const char* key : {"stop", "stop_sequences", "stopping_strings"})
    add_stops(body[key], request.stops);
  request.ignore_end_tokens = body["ignore_eos"].boolean_or(false);
  request.reuse_cache = body["cache_prompt"].boolean_or(true);
  request.cache_salt = salt.string_or("");
  request.stream = body["stream"].boolean_or(false);
  const Field format = body["response_format"];
  read_response_format(format, format["json_schema"], "response_format", request.rules);
  return request;
}

CompletionRequest parse_chat_request(const Field& body, const RequestDefaults& defaults) {
  CompletionRequest request = parse_shared_fields(body, defaults);
  request.input = parse_conversation(body, defaults.template_kwargs, request.rules);
  request.input_field = "messages";
  check_bias_total(body, request, 1);
  refuse_fields_of_other_routes(body, {"echo", "suffix", "n_indent", "t_max_predict_ms"});
  request.max_tokens =
      parse_max_tokens(body, {"max_completion_tokens", "max_tokens"}, kNoTokenLimit, 1);
  apply_sampler_list(body["samplers"], request.sampling);
  const int top_logprobs = body["top_logprobs"].integer_or(0, 0, kMaxTopLogprobs);
  if (body["logprobs"].boolean_or(false)) {
    request.top_logprobs = top_logprobs;
  } else if (top_logprobs > 0) {
    body["top_logprobs"].refuse("needs 'logprobs' to be true");
  }
  if (body["audio"]) body["audio"].refuse_unsupported("ternd writes text only");
  return request;
}

CompletionRequest parse_text_request(const Field& body, const RequestDefaults& defaults,
                                     int default_tokens) {
  CompletionRequest request = parse_shared_fields(body, defaults);
  const bool starts_file = body["suffix"] && body["prompt"].value() == "";
  auto prompts = starts_file ? std::vector<RawPrompt>{std::string()}
                             : parse_prompts(body["prompt"], request.choices, defaults.vocabulary);
  check_bias_total(body, request, prompts.size());
  request.input = std::move(prompts);
  request.input_field = "prompt";
  refuse_fields_of_other_routes(body, {"tools", "top_logprobs", "n_indent", "t_max_predict_ms"});
  if (!body["add_special_tokens"].boolean_or(true)) {
    body["add_special_tokens"].refuse_unsupported("send the prompt as token ids instead");
  }
  request.max_tokens =
      parse_max_tokens(body, {"max_completion_tokens", "max_tokens"}, default_tokens, 0);
  apply_sampler_list(body["samplers"], request.sampling);
  request.echo = body["echo"].boolean_or(false);
  if (body["logprobs"]) request.top_logprobs = body["logprobs"].integer(0, kMaxTopLogprobs);
  return request;
}

}  // namespace ternd::api::openai
