#include "server/api/sampling_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "engine/base/digits.h"
#include "engine/base/error.h"
#include "engine/base/json.h"
#include "server/http/random_id.h"
#include "server/models/dry_breakers.h"
#include "server/models/sampler_list.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

uint64_t parse_seed(const Field& field, std::optional<uint64_t> fallback) {
  if (!field) return fallback ? *fallback : http::random_bits();
  if (field.value().is_uint64()) return field.value().get_uint64();
  boost::system::error_code error;
  const auto seed = field.value().to_number<int64_t>(error);
  if (error) field.refuse("must be an integer of at most 64 bits");
  // llama-server's clients ask for a random seed with -1.
  return seed == -1 ? http::random_bits() : static_cast<uint64_t>(seed);
}

float parse_bias(const json::value& bias, const Field& field) {
  if (bias.is_bool() && !bias.get_bool()) return -std::numeric_limits<float>::infinity();
  if (!bias.is_number() || std::abs(bias.to_number<double>()) > kMaxLogitBias) {
    field.refuse(fmt::format("must have biases from -{0} to {0}, or false", kMaxLogitBias));
  }
  return static_cast<float>(bias.to_number<double>());
}

// OpenAI's {"id": bias}, or llama-server's [[id, bias]], where a text stands for all of its tokens.
std::vector<std::pair<Token, float>> parse_logit_bias(const Field& field,
                                                      const RequestDefaults& defaults) {
  const int vocabulary = defaults.vocabulary;
  std::map<Token, float> biases;
  const auto add = [&](std::optional<double> token, const json::value& bias) {
    if (!token || *token < 0 || *token >= vocabulary) {
      field.refuse(fmt::format("must have token ids from 0 to {}", vocabulary - 1));
    }
    biases[static_cast<Token>(*token)] = parse_bias(bias, field);
  };
  if (field.is_array()) {
    for (const json::value& item : field.value().get_array()) {
      const json::array* pair = item.if_array();
      if (pair == nullptr || pair->size() != 2) field.refuse("must have [token id, bias] pairs");
      if (!Field(pair->front()).is_string() || defaults.tokenizer == nullptr) {
        add(whole_number(pair->front()), pair->back());
        continue;
      }
      for (const Token token : defaults.tokenizer->encode(pair->front().get_string())) {
        add(token, pair->back());
      }
    }
  } else {
    for (const auto& member : field.object()) add(read_digits<Token>(member.key()), member.value());
  }
  return {biases.begin(), biases.end()};
}

// Clients send any value on the far side of the one that turns a sampler off.
float number_or_off(const Field& field, float fallback, RealRange range, double off) {
  const std::optional<double> number = field ? nearest_double(field.value()) : std::nullopt;
  const bool is_off = number && (off == range.max ? *number >= off : *number <= off);
  return is_off ? static_cast<float>(off) : field.number_or(fallback, range);
}

// Clients also send the fields that tune a sampler while it is off, with values of any kind.
void read_rare_samplers(const Field& body, RareSamplers& rare) {
  rare.top_n_sigma = number_or_off(body["top_n_sigma"], rare.top_n_sigma, kSigmaRange, 0);
  for (const char* key : {"typical", "typ_p", "typical_p"}) {
    rare.typical_p = number_or_off(body[key], rare.typical_p, kProbabilityRange, 1);
  }
  rare.xtc_probability = body["xtc_probability"].number_or(rare.xtc_probability, kProbabilityRange);
  if (rare.xtc_probability > 0) {
    rare.xtc_threshold = body["xtc_threshold"].number_or(rare.xtc_threshold, kProbabilityRange);
  }
  rare.dynatemp_range =
      number_or_off(body["dynatemp_range"], rare.dynatemp_range, kTemperatureRange, 0);
  if (rare.dynatemp_range > 0) {
    rare.dynatemp_exponent =
        body["dynatemp_exponent"].number_or(rare.dynatemp_exponent, kDynatempExponentRange);
  }
}

std::vector<std::string> parse_dry_breakers(const Field& list) {
  std::vector<std::string> texts;
  for (const Field& item : list) texts.emplace_back(item.string());
  try {
    check_dry_breakers(texts);
  } catch (const Error& error) {
    list.refuse(error.what());
  }
  return texts;
}

void read_dry(const Field& body, const Tokenizer* tokenizer, DryParams& dry) {
  dry.multiplier = body["dry_multiplier"].number_or(dry.multiplier, kDryMultiplierRange);
  if (dry.multiplier == 0) return;
  dry.base = body["dry_base"].number_or(dry.base, kDryBaseRange);
  dry.allowed_length =
      body["dry_allowed_length"].integer_or(dry.allowed_length, 0, kMaxDryAllowedLength);
  // TabbyAPI's name, for which 0 means all.
  if (const int range = body["dry_range"].limit_or(0, 0); range > 0) dry.last_n = range;
  dry.last_n = body["dry_penalty_last_n"].limit_or(dry.last_n, -1);
  if (const Field list = body["dry_sequence_breakers"]) {
    const std::vector<std::string> texts = parse_dry_breakers(list);
    if (tokenizer != nullptr) dry.breakers = find_dry_breakers(texts, *tokenizer);
  }
}

// The list is an array of words, or a string with a letter for each. A sampler that ternd lacks is
// refused by its own field, unless that turns it off.
std::string parse_sampler_list(const Field& list) {
  if (list.is_string()) return std::string(list.string());
  std::string letters;
  for (const Field& item : list) letters += sampler_letter(item.string()).value_or('?');
  return letters;
}

void apply_sampler_list(const Field& list, const std::string& fallback, SamplingParams& params) {
  const std::string letters = list ? parse_sampler_list(list) : fallback;
  if (!is_in_sampler_order(letters, params)) list.refuse_unsupported(sampler_order());
  keep_listed_samplers(letters, params);
}

}  // namespace

SamplingParams parse_sampling(const Field& body, const RequestDefaults& defaults) {
  SamplingParams params = defaults.sampling;
  const Field temperature = body["temperature"];
  params.temperature = defaults.takes_negative_temperature
                           ? number_or_off(temperature, params.temperature, kTemperatureRange, 0)
                           : temperature.number_or(params.temperature, kTemperatureRange);
  params.top_k = std::clamp(body["top_k"].limit_or(params.top_k, -1), 0, defaults.vocabulary);
  params.top_p = body["top_p"].number_or(params.top_p, kProbabilityRange);
  params.min_p = body["min_p"].number_or(params.min_p, kProbabilityRange);
  for (const char* key : {"repetition_penalty", "repeat_penalty"}) {
    params.repeat_penalty = body[key].number_or(params.repeat_penalty, kRepeatPenaltyRange);
  }
  params.repeat_last_n = body["repeat_last_n"].limit_or(params.repeat_last_n, -1);
  params.presence_penalty =
      body["presence_penalty"].number_or(params.presence_penalty, kAdditivePenaltyRange);
  params.frequency_penalty =
      body["frequency_penalty"].number_or(params.frequency_penalty, kAdditivePenaltyRange);
  if (const Field bias = body["logit_bias"]) params.logit_bias = parse_logit_bias(bias, defaults);
  params.seed = parse_seed(body["seed"].or_else(body["random_seed"]), defaults.reply.seed);
  read_rare_samplers(body, params.rare);
  read_dry(body, defaults.tokenizer, params.dry);
  apply_sampler_list(body["samplers"], defaults.reply.samplers, params);
  return params;
}

}  // namespace ternd::api
