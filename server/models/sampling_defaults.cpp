#include "server/models/sampling_defaults.h"

#include <algorithm>
#include <string>

#include "engine/base/error.h"
#include "server/base/sampling_ranges.h"
#include "server/models/dry_breakers.h"
#include "server/reply/constraints/constraint_compiler.h"

namespace ternd {

std::optional<ReplyRules> with_default_constraint(const ReplyRules& rules,
                                                  const ReplyDefaults& defaults) {
  if (rules.schema || rules.grammar || (!defaults.schema && defaults.grammar.empty())) {
    return std::nullopt;
  }
  ReplyRules constrained = rules;
  constrained.schema = defaults.schema;
  if (!defaults.schema) constrained.grammar = {TextGrammar::Syntax::kGbnf, defaults.grammar};
  constrained.schema_field = defaults.schema ? "--json-schema" : "--grammar";
  // What cannot be enforced then shows at start-up.
  constrained.strict_schema = true;
  return constrained;
}

void check_default_constraint(const ReplyDefaults& defaults, const Tokenizer& tokenizer) {
  const std::optional<ReplyRules> rules = with_default_constraint({}, defaults);
  if (rules) ConstraintCompiler(tokenizer).compile(*rules, {}, {}, {});
}

SamplingParams sampling_defaults(const SamplingOverrides& overrides, const gguf::Metadata& metadata,
                                 const Tokenizer& tokenizer) {
  for (const auto& [token, bias] : overrides.logit_bias) {
    if (token < tokenizer.size()) continue;
    fail("--logit-bias names the token {}, but the vocabulary has {}", token, tokenizer.size());
  }
  DryParams dry = overrides.dry;
  dry.breakers = find_dry_breakers(overrides.dry_breakers, tokenizer);
  constexpr RealRange kCountRange{-1, 1e9};
  const auto from_model = [&]<typename T>(const char* name, T fallback, RealRange range) {
    const auto value = metadata.real(std::string("general.sampling.") + name);
    return value && range.contains(*value) ? static_cast<T>(*value) : fallback;
  };
  RareSamplers rare = overrides.rare;
  rare.xtc_probability = overrides.xtc_probability.value_or(
      from_model("xtc_probability", rare.xtc_probability, kProbabilityRange));
  rare.xtc_threshold = overrides.xtc_threshold.value_or(
      from_model("xtc_threshold", rare.xtc_threshold, kProbabilityRange));
  return {
      .temperature = overrides.temperature.value_or(from_model("temp", 0.8f, kTemperatureRange)),
      .top_k = overrides.top_k.value_or(std::max(from_model("top_k", 40, kCountRange), 0)),
      .top_p = overrides.top_p.value_or(from_model("top_p", 0.95f, kProbabilityRange)),
      .min_p = overrides.min_p.value_or(from_model("min_p", 0.05f, kProbabilityRange)),
      .repeat_penalty = overrides.repeat_penalty.value_or(
          from_model("penalty_repeat", 1.0f, kRepeatPenaltyRange)),
      .repeat_last_n = overrides.repeat_last_n.value_or(
          from_model("penalty_last_n", SamplingParams{}.repeat_last_n, kCountRange)),
      .presence_penalty = overrides.presence_penalty.value_or(0),
      .frequency_penalty = overrides.frequency_penalty.value_or(0),
      .logit_bias = overrides.logit_bias,
      .rare = rare,
      .dry = dry,
  };
}

}  // namespace ternd
