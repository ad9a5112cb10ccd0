#include "server/api/openai/dialect.h"

#include <fmt/core.h>

namespace ternd::api::openai {
namespace {

constexpr size_t kMaxSequences = 1024;  // prompts times choices
// The total over all sequences, since each keeps its own copy.
constexpr size_t kMaxBiases = 1 << 22;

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

}  // namespace

CompletionRequest parse_chat_request(const Field& body, const RequestDefaults& defaults) {
  CompletionRequest request =
      parse_common_fields(body, defaults,
                          {.max_tokens_names = {"max_completion_tokens", "max_tokens"},
                           .least_max_tokens = 1,
                           .refused = {"echo", "suffix", "n_indent", "t_max_predict_ms"}});
  request.input = parse_conversation(body, defaults.template_kwargs, request.rules);
  request.input_field = "messages";
  check_bias_total(body, request, 1);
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
  CompletionRequest request =
      parse_common_fields(body, defaults,
                          {.max_tokens_names = {"max_completion_tokens", "max_tokens"},
                           .default_max_tokens = default_tokens,
                           .refused = {"tools", "top_logprobs", "n_indent", "t_max_predict_ms"}});
  const bool starts_file = body["suffix"] && body["prompt"].value() == "";
  auto prompts = starts_file ? std::vector<RawPrompt>{std::string()}
                             : parse_prompts(body["prompt"], request.choices, defaults.vocabulary);
  check_bias_total(body, request, prompts.size());
  request.input = std::move(prompts);
  request.input_field = "prompt";
  if (!body["add_special_tokens"].boolean_or(true)) {
    body["add_special_tokens"].refuse_unsupported("send the prompt as token ids instead");
  }
  request.echo = body["echo"].boolean_or(false);
  if (body["logprobs"]) request.top_logprobs = body["logprobs"].integer(0, kMaxTopLogprobs);
  return request;
}

}  // namespace ternd::api::openai
