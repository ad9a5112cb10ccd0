#include "server/models/sampler_list.h"

#include <algorithm>

namespace ternd {
namespace {

struct SamplerName {
  std::string_view word;
  char letter;
};

// Those that run, in their order, and then the other words that llama-server takes.
constexpr std::string_view kSamplerLetters = "edskypmxt";
constexpr SamplerName kSamplerNames[] = {{"penalties", 'e'}, {"dry", 'd'},     {"top_n_sigma", 's'},
                                         {"top_k", 'k'},     {"typ_p", 'y'},   {"top_p", 'p'},
                                         {"min_p", 'm'},     {"xtc", 'x'},     {"temperature", 't'},
                                         {"infill", 'i'},    {"nucleus", 'p'}, {"typical_p", 'y'},
                                         {"typical", 'y'},   {"typ", 'y'},     {"temp", 't'}};

// llama-server's `infill` sampler drops text whose probability is below 0.2. `min_p` comes nearest.
constexpr float kInfillMinP = 0.2f;

bool is_rare_and_off(char letter, const SamplingParams& params) {
  switch (letter) {
    case 'd': return params.dry.multiplier == 0;
    case 's': return params.rare.top_n_sigma <= 0;
    case 'y': return params.rare.typical_p >= 1;
    case 'x': return params.rare.xtc_probability <= 0;
    default: return false;
  }
}

}  // namespace

std::optional<char> sampler_letter(std::string_view word) {
  std::string name(word);
  std::ranges::replace(name, '-', '_');
  const auto* found = std::ranges::find(kSamplerNames, name, &SamplerName::word);
  return found == std::end(kSamplerNames) ? std::nullopt : std::optional(found->letter);
}

std::optional<std::string_view> sampler_word(char letter) {
  const auto* found = std::ranges::find(kSamplerNames, letter, &SamplerName::letter);
  return found == std::end(kSamplerNames) ? std::nullopt : std::optional(found->word);
}

std::string sampler_order() {
  std::string words;
  for (const char letter : kSamplerLetters) {
    words.append(words.empty() ? "the order is " : ", ").append(*sampler_word(letter));
  }
  return words;
}

bool is_in_sampler_order(std::string_view letters, const SamplingParams& params) {
  size_t latest = 0;
  for (const char letter : letters) {
    const size_t place = kSamplerLetters.find(letter);
    if (place == std::string_view::npos || is_rare_and_off(letter, params)) continue;
    if (place < latest) return false;
    latest = place;
  }
  return true;
}

void keep_listed_samplers(std::string_view letters, SamplingParams& params) {
  if (letters.empty()) return;
  const auto lacks = [&](char letter) { return letters.find(letter) == std::string_view::npos; };
  if (lacks('e')) {
    params.repeat_penalty = 1;
    params.presence_penalty = params.frequency_penalty = 0;
  }
  if (lacks('d')) params.dry.multiplier = 0;
  if (lacks('s')) params.rare.top_n_sigma = 0;
  if (lacks('k')) params.top_k = 0;
  if (lacks('y')) params.rare.typical_p = 1;
  if (lacks('p')) params.top_p = 1;
  if (lacks('m')) params.min_p = 0;
  if (lacks('x')) params.rare.xtc_probability = 0;
  if (lacks('t')) {
    params.temperature = 1;
    params.rare.dynatemp_range = 0;
  }
  if (!lacks('i')) params.min_p = std::max(params.min_p, kInfillMinP);
}

}  // namespace ternd
