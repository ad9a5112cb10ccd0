#pragma once

#include <boost/json/value.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/interface/sampling_params.h"
#include "engine/tokenizer/tokenizer.h"
#include "server/reply/reply_format.h"

namespace ternd {

// What is unset here comes from the model.
struct SamplingOverrides {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<int> repeat_last_n;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<float> xtc_probability;
  std::optional<float> xtc_threshold;
  RareSamplers rare;  // but for XTC's two values
  DryParams dry;
  std::vector<std::string> dry_breakers{"\n", ":", "\"", "*"};
  std::vector<std::pair<Token, float>> logit_bias;
};

// What the settings give to a request that does not say, beyond the samplers' values.
struct ReplyDefaults {
  std::optional<uint64_t> seed;
  std::string samplers;  // llama-server's letters for those that run; empty for all
  std::vector<std::string> stops;
  bool ignore_end_tokens = false;
  bool reuse_cache = true;
  // At most one of these is set. It holds for a request that has no constraint of its own.
  std::string grammar;  // in GBNF
  std::optional<boost::json::value> schema;
};

// Gives nothing if the rules have a constraint of their own, or the settings have none.
std::optional<ReplyRules> with_default_constraint(const ReplyRules& rules,
                                                  const ReplyDefaults& defaults);

// Throws an Error if the settings' grammar or schema cannot be enforced.
void check_default_constraint(const ReplyDefaults& defaults, const Tokenizer& tokenizer);

// The settings beat the model's general.sampling.* keys, which beat llama-server's defaults.
// A key of the model's that is out of range is passed over. Throws an Error for a bias on a token
// that the model lacks.
SamplingParams sampling_defaults(const SamplingOverrides& overrides, const gguf::Metadata& metadata,
                                 const Tokenizer& tokenizer);

}  // namespace ternd
