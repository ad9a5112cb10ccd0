#include "server/api/foreign_fields.h"

#include <limits>

namespace ternd::api {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// The numbers at which a field has no effect. False counts as 0, and true as 1.
struct Neutral {
  double low;
  double high;
};

constexpr Neutral kOff{0, 0};
constexpr Neutral kOne{1, 1};
constexpr Neutral kZeroOrLess{-kUnbounded, 0};
constexpr Neutral kOneOrLess{-kUnbounded, 1};
constexpr Neutral kOneOrMore{1, kUnbounded};
constexpr Neutral kNegative{-kUnbounded, -std::numeric_limits<double>::min()};
constexpr Neutral kNoNumber{1, 0};

struct ForeignField {
  std::string_view name;
  Neutral neutral = kNoNumber;
};

// A field that only tunes one of these, such as `mirostat_tau`, has no effect without it.
constexpr ForeignField kForeignFields[] = {
    // llama-server
    {"adaptive_target", kNegative},
    {"grammar_lazy", kOff},
    {"grammar_triggers"},
    {"image_data"},
    {"lora"},
    {"min_keep", kOneOrLess},
    {"mirostat", kOff},
    {"parse_tool_calls", kOne},
    {"preserved_tokens"},
    {"reasoning_budget_message"},
    {"tfs_z", kOneOrMore},
    // vLLM and SGLang
    {"allowed_token_ids"},
    {"bad_words"},
    {"chat_template"},
    {"custom_logit_processor"},
    {"documents"},
    {"guided_whitespace_pattern"},
    {"include_reasoning", kOne},
    {"include_stop_str_in_output", kOff},
    {"length_penalty", kOne},
    {"logits_processors"},
    {"lora_path"},
    {"min_new_tokens", kZeroOrLess},
    {"min_tokens", kZeroOrLess},
    {"no_stop_trim", kOff},
    {"prompt_embeds"},
    {"prompt_logprobs"},
    {"return_token_ids", kOff},
    {"return_tokens_as_token_ids", kOff},
    {"separate_reasoning", kOne},
    {"skip_special_tokens", kOne},
    {"stop_regex"},
    {"stop_token_ids"},
    {"truncate_prompt_tokens"},
    {"use_beam_search", kOff},
    // text-generation-webui, KoboldCpp and TabbyAPI
    {"ban_eos_token", kOff},
    {"banned_strings"},
    {"banned_tokens"},
    {"custom_token_bans"},
    {"do_sample", kOne},
    {"dynamic_temperature", kOff},
    {"encoder_repetition_penalty", kOne},
    {"epsilon_cutoff", kOff},
    {"eta_cutoff", kOff},
    {"guidance_scale", kOne},
    {"min_length", kZeroOrLess},
    {"mirostat_mode", kOff},
    {"no_repeat_ngram_size", kOff},
    {"num_beams", kOne},
    {"penalty_alpha", kOff},
    {"rep_pen", kOne},
    {"smoothing_factor", kOff},
    {"tfs", kOneOrMore},
    {"top_a", kOff},
    // OpenAI, Anthropic and Mistral
    {"mcp_servers"},
    {"safe_prompt", kOff},
    {"web_search_options"}};

constexpr std::string_view kForeignConstraints[] = {"format", "structural_tag"};

bool is_neutral(const Field& field, Neutral neutral) {
  if (!field) return true;
  const boost::json::value& value = field.value();
  if (field.is_string()) return field.string().empty();
  if (value.is_array()) return value.get_array().empty();
  if (value.is_object()) return value.get_object().empty();
  const double number =
      value.is_bool() ? static_cast<double>(value.get_bool()) : *nearest_double(value);
  return number >= neutral.low && number <= neutral.high;
}

// Refuses Ollama's `options`. Those named num_*, except num_predict, only say how to load a model.
void refuse_ollama_options(const Field& options) {
  if (!options.is_object()) return;
  for (const auto& option : options.object()) {
    if (option.key().starts_with("num_") && option.key() != "num_predict") continue;
    const Field field = options[option.key()];
    if (field) field.refuse_unsupported("send it beside 'messages' or 'prompt' instead");
  }
}

}  // namespace

void refuse_foreign_fields(const Field& body, std::span<const std::string_view> of_other_routes) {
  for (const ForeignField& foreign : kForeignFields) {
    const Field field = body[foreign.name];
    if (is_neutral(field, foreign.neutral)) continue;
    field.refuse_unsupported("ternd cannot change a reply in this way, so leave it out");
  }
  for (const std::string_view name : kForeignConstraints) {
    if (is_neutral(body[name], kNoNumber)) continue;
    body[name].refuse_unsupported("send a JSON Schema in 'response_format' instead");
  }
  const Field form = body["reasoning_format"];
  if (const std::string_view name = form.string_or("auto"); name != "auto" && name != "deepseek") {
    form.refuse_unsupported("reasoning always comes apart from the answer");
  }
  for (const Field& modality : body["modalities"]) {
    if (modality.string() != "text")
      body["modalities"].refuse_unsupported("ternd writes text only");
  }
  refuse_ollama_options(body["options"]);
  for (const std::string_view name : of_other_routes) {
    if (!is_neutral(body[name], kZeroOrLess))
      body[name].refuse_unsupported("only other routes take it");
  }
}

}  // namespace ternd::api
