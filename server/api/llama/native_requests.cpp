#include "server/api/llama/dialect.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/api/context_overflow.h"
#include "server/api/raw_prompts.h"

namespace ternd::api::llama {
namespace {

constexpr size_t kMaxResponseFields = 128;

LineLimits parse_line_limits(const Field& body) {
  LineLimits limits{.indent = static_cast<size_t>(body["n_indent"].limit_or(0, 0))};
  const float milliseconds = body["t_max_predict_ms"].number_or(0, {-1, 1e15});
  if (milliseconds > 0) limits.seconds = milliseconds / 1000;
  return limits;
}

std::vector<std::string> parse_response_fields(const Field& list) {
  if (list.size() > kMaxResponseFields) {
    list.refuse(fmt::format("may have up to {} names", kMaxResponseFields));
  }
  std::vector<std::string> names;
  for (const Field& name : list) names.emplace_back(name.string());
  return names;
}

// An array with a number in it is one prompt, and any other array is a list of them.
bool holds_several_prompts(const Field& field) {
  return field.is_array() && field.size() > 0 &&
         std::ranges::none_of(field.value().get_array(),
                              [](const boost::json::value& item) { return item.is_number(); });
}

std::vector<Token> parse_native_prompt(const Field& field, const ServedModel& model) {
  if (field.is_object() && field["multimodal_data"].size() > 0) {
    field["multimodal_data"].refuse_unsupported("send pictures to /v1/chat/completions");
  }
  std::vector<Token> tokens = parse_mixed_prompt(field.is_object() ? field["prompt_string"] : field,
                                                 model.tokenizer, {.add_special = true});
  const auto context = static_cast<size_t>(model.engine.limits().context);
  if (tokens.size() > context) throw ContextOverflow(tokens.size(), context, "prompt");
  return tokens;
}

}  // namespace

void read_report_fields(const Field& body, CompletionRequest& request) {
  const Field alternatives = body["n_probs"];
  if (alternatives.limit_or(0, -1) > 0) {
    request.top_logprobs = alternatives.integer(0, kMaxTopLogprobs);
  }
  request.reports_progress = body["return_progress"].boolean_or(false) && request.stream;
  request.reports_usage = body["timings_per_token"].boolean_or(false) && request.stream;
}

NativeRequest parse_native_fields(const Field& body, const ServedModel& model) {
  RequestDefaults defaults = request_defaults(model);
  defaults.takes_negative_temperature = true;
  CompletionRequest request =
      parse_common_fields(body, defaults,
                          {.max_tokens_names = {"n_predict", "max_tokens"},
                           .refused = {"echo", "logprobs", "top_logprobs", "tools"},
                           .reports = {"n_probs", "post_sampling_probs", "return_tokens"}});
  read_report_fields(body, request);
  request.sampling.reports_after_sampling = body["post_sampling_probs"].boolean_or(false);
  request.reports_tokens = body["return_tokens"].boolean_or(false) || request.stream;
  request.line_limits = parse_line_limits(body);
  return {std::move(request), parse_response_fields(body["response_fields"])};
}

NativeRequest parse_completion_request(const Field& body, const ServedModel& model) {
  NativeRequest native = parse_native_fields(body, model);
  const Field field = body["prompt"];
  const bool is_list = holds_several_prompts(field);
  check_choice_count(body, field, is_list ? field.size() : 1, native.completion);
  std::vector<RawPrompt> prompts;
  if (is_list) {
    for (const Field& item : field) prompts.emplace_back(parse_native_prompt(item, model));
  } else {
    prompts.emplace_back(parse_native_prompt(field, model));
  }
  native.completion.input = std::move(prompts);
  native.completion.input_field = "prompt";
  return native;
}

std::vector<Token> parse_mixed_prompt(const Field& field, const Tokenizer& tokenizer,
                                      EncodeOptions options) {
  if (field.is_string()) return tokenizer.encode(field.string(), options);
  if (!field.value().is_array()) field.refuse("must be a string, or an array of strings and ids");
  std::vector<Token> tokens;
  for (const Field& part : field) {
    if (part.is_string()) {
      const std::vector<Token> more = tokenizer.encode(part.string(), options);
      tokens.insert(tokens.end(), more.begin(), more.end());
    } else {
      tokens.push_back(part.integer(0, tokenizer.size() - 1));
    }
    options.add_special = false;
  }
  return tokens;
}

}  // namespace ternd::api::llama
