#include "server/api/openai/dialect.h"

#include <algorithm>

#include "server/api/llama/dialect.h"
#include "server/api/raw_prompts.h"

namespace ternd::api::openai {

CompletionRequest parse_chat_request(const Field& body, const RequestDefaults& defaults) {
  CompletionRequest request =
      parse_common_fields(body, defaults,
                          {.max_tokens_names = {"max_completion_tokens", "max_tokens"},
                           .least_max_tokens = 1,
                           .refused = {"echo", "suffix", "n_indent", "t_max_predict_ms"},
                           .reports = {"n_probs"}});
  llama::read_report_fields(body, request);
  PictureReader pictures = defaults.picture_reader();
  set_conversation(parse_conversation(body, defaults.template_kwargs, pictures, request.rules),
                   pictures, request);
  request.input_field = "messages";
  check_choice_count(body, body["messages"], 1, request);
  const int top_logprobs = body["top_logprobs"].integer_or(0, 0, kMaxTopLogprobs);
  if (body["logprobs"].boolean_or(false)) {
    request.top_logprobs = std::max(top_logprobs, request.top_logprobs.value_or(0));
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
                           .refused = {"tools", "top_logprobs", "n_indent", "t_max_predict_ms"},
                           .reports = {"n_probs"}});
  llama::read_report_fields(body, request);
  const bool starts_file = body["suffix"] && body["prompt"].value() == "";
  check_choice_count(body, body["prompt"], count_raw_prompts(body["prompt"]), request);
  request.input = starts_file ? std::vector<RawPrompt>{std::string()}
                              : parse_raw_prompts(body["prompt"], defaults.vocabulary);
  request.input_field = "prompt";
  if (!body["add_special_tokens"].boolean_or(true)) {
    body["add_special_tokens"].refuse_unsupported("send the prompt as token ids instead");
  }
  request.echo = body["echo"].boolean_or(false);
  if (body["logprobs"]) request.top_logprobs = body["logprobs"].integer(0, kMaxTopLogprobs);
  return request;
}

}  // namespace ternd::api::openai
