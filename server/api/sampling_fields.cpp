#include "server/api/sampling_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "engine/base/digits.h"
#include "server/http/random_id.h"

namespace ternd::api {
namespace {

namespace json = boost::json;

constexpr double kMaxBias = 100;

uint64_t parse_seed(const Field& field) {
  if (!field) return http::random_bits();
  if (field.value().is_uint64()) return field.value().get_uint64();
  boost::system::error_code error;
  const auto seed = field.value().to_number<int64_t>(error);
  if (error) field.refuse("must be an integer of at most 64 bits");
  // llama-server's clients ask for a random seed with -1.
  return seed == -1 ? http::random_bits() : static_cast<uint64_t>(seed);
}

float parse_bias(const json::value& bias, const Field& field) {
  if (bias.is_bool() && !bias.get_bool()) return -std::numeric_limits<float>::infinity();
  if (!bias.is_number() || std::abs(bias.to_number<double>()) > kMaxBias) {
    field.refuse(fmt::format("must have biases from -{0} to {0}, or false", kMaxBias));
  }
  return static_cast<float>(bias.to_number<double>());
}

// OpenAI's {"id": bias}, or llama-server's [[id, bias]].
std::vector<std::pair<Token, float>> parse_logit_bias(const Field& field, int vocabulary) {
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
      add(whole_number(pair->front()), pair->back());
    }
  } else {
    for (const auto& member : field.object()) add(read_digits<Token>(member.key()), member.value());
  }
  return {biases.begin(), biases.end()};
}

struct SamplerName {
  std::string_view word;
  char letter;
};

// llama-server's names for the samplers that ternd has, in the order in which they run.
constexpr SamplerName kSamplerOrder[] = {
    {"penalties", 'e'}, {"top_k", 'k'}, {"top_p", 'p'}, {"min_p", 'm'}, {"temperature", 't'}};
constexpr SamplerName kInfillSampler{"infill", 'i'};

// llama-server's `infill` sampler drops text whose probability is below 0.2. `min_p` comes nearest.
constexpr float kInfillMinP = 0.2f;

// The list is an array of words, or a string with a letter for each.
std::string sampler_letters(const Field& list) {
  if (list.is_string()) return std::string(list.string());
  std::string letters;
  for (const Field& item : list) {
    const std::string_view word = item.string();
    const SamplerName* found = std::ranges::find(kSamplerOrder, word, &SamplerName::word);
    const char other = word == kInfillSampler.word ? kInfillSampler.letter : '?';
    letters += found != std::end(kSamplerOrder) ? found->letter : other;
  }
  return letters;
}

// Turns off the samplers that llama-server's `samplers` leaves out.
void apply_sampler_list(const Field& list, SamplingParams& params) {
  const std::string letters = sampler_letters(list);
  if (letters.empty()) return;
  const SamplerName* latest = std::begin(kSamplerOrder);
  for (const char letter : letters) {
    // Any other sampler is refused by its own field, unless that turns it off.
    const SamplerName* found = std::ranges::find(kSamplerOrder, letter, &SamplerName::letter);
    if (found == std::end(kSamplerOrder)) continue;
    if (found < latest) {
      list.refuse_unsupported("the order is penalties, top_k, top_p, min_p, temperature");
    }
    latest = found;
  }
  const auto lacks = [&](char letter) { return letters.find(letter) == std::string::npos; };
  if (lacks('e')) {
    params.repeat_penalty = 1;
    params.presence_penalty = params.frequency_penalty = 0;
  }
  if (lacks('k')) params.top_k = 0;
  if (lacks('p')) params.top_p = 1;
  if (lacks('m')) params.min_p = 0;
  if (lacks('t')) params.temperature = 1;
  if (!lacks(kInfillSampler.letter)) params.min_p = std::max(params.min_p, kInfillMinP);
}

}  // namespace

SamplingParams parse_sampling(const Field& body, const SamplingParams& defaults, int vocabulary) {
  SamplingParams params = defaults;
  params.temperature = body["temperature"].number_or(params.temperature, kTemperatureRange);
  params.top_k = std::clamp(body["top_k"].limit_or(params.top_k, -1), 0, vocabulary);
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
  if (const Field bias = body["logit_bias"]) params.logit_bias = parse_logit_bias(bias, vocabulary);
  params.seed = parse_seed(body["seed"].or_else(body["random_seed"]));
  apply_sampler_list(body["samplers"], params);
  return params;
}

}  // namespace ternd::api
