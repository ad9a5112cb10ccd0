#include "kernels/reference/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "kernels/sampling_noise.h"

namespace ternd::reference {
namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

struct Candidate {
  Token token;
  double logit;
};

float sanitize(float logit) {
  return std::isnan(logit) ? kBanned : std::min(logit, std::numeric_limits<float>::max());
}

// The tokens that are not banned, likeliest first.
std::vector<Candidate> sorted_candidates(std::span<const float> logits) {
  std::vector<Candidate> candidates;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    const float logit = sanitize(logits[token]);
    if (logit != kBanned) candidates.push_back({token, logit});
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.logit > b.logit; });
  return candidates;
}

// The sum of the candidates' probabilities, relative to that of the first.
double total_mass(const std::vector<Candidate>& candidates) {
  double mass = 0;
  for (const Candidate& each : candidates) mass += std::exp(each.logit - candidates[0].logit);
  return mass;
}

std::vector<double> logprobs_of(const std::vector<Candidate>& candidates, double temperature = 1) {
  std::vector<double> logprobs;
  double mass = 0;
  for (const Candidate& each : candidates) {
    mass += std::exp(logprobs.emplace_back((each.logit - candidates[0].logit) / temperature));
  }
  const double log_mass = std::log(mass);
  for (double& logprob : logprobs) logprob -= log_mass;
  return logprobs;
}

double entropy_of(const std::vector<double>& logprobs) {
  double entropy = 0;
  for (const double logprob : logprobs) entropy -= std::exp(logprob) * logprob;
  return entropy;
}

void keep_top_n_sigma(std::vector<Candidate>& candidates, float sigmas) {
  const auto count = static_cast<double>(candidates.size());
  double mean = 0;
  for (const Candidate& each : candidates) mean += each.logit / count;
  double variance = 0;
  for (const Candidate& each : candidates) variance += std::pow(each.logit - mean, 2) / count;
  const auto floor = static_cast<float>(candidates[0].logit - sigmas * std::sqrt(variance));
  while (candidates.back().logit < floor) candidates.pop_back();
}

void keep_typical(std::vector<Candidate>& candidates, float typical_p) {
  const std::vector<double> logprobs = logprobs_of(candidates);
  const double entropy = entropy_of(logprobs);
  const auto distance = [entropy](double logprob) { return std::abs(-logprob - entropy); };
  std::vector<double> nearest_first = logprobs;
  std::ranges::sort(nearest_first, {}, distance);
  double mass = 0;
  double radius = 0;
  for (const double logprob : nearest_first) {
    radius = distance(logprob);
    mass += std::exp(logprob);
    if (mass > typical_p) break;
  }
  std::vector<Candidate> kept;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if (distance(logprobs[i]) <= radius) kept.push_back(candidates[i]);
  }
  candidates = kept;
}

void exclude_top_choices(std::vector<Candidate>& candidates, float threshold) {
  const double least = threshold * total_mass(candidates);
  const auto likely = std::ranges::count_if(candidates, [&](const Candidate& each) {
    return std::exp(each.logit - candidates[0].logit) >= least;
  });
  if (likely > 1) candidates.erase(candidates.begin(), candidates.begin() + likely - 1);
}

double temperature_for(const std::vector<Candidate>& candidates, const SampleRequest& request) {
  const double range = request.rare.dynatemp_range;
  if (range <= 0 || candidates.size() == 1) return request.temperature;
  const double lowest = std::max(request.temperature - range, 0.0);
  const double evenness = entropy_of(logprobs_of(candidates)) / std::log(candidates.size());
  return lowest + (request.temperature + range - lowest) *
                      std::pow(evenness, request.rare.dynatemp_exponent);
}

void keep_top_p(std::vector<Candidate>& candidates, float top_p) {
  const double wanted = top_p * total_mass(candidates);
  size_t kept = 1;
  for (double mass = 1; mass < wanted && kept < candidates.size(); ++kept) {
    mass += std::exp(candidates[kept].logit - candidates[0].logit);
  }
  candidates.resize(kept);
}

void keep_min_p(std::vector<Candidate>& candidates, float min_p) {
  const float floor = static_cast<float>(candidates[0].logit) + std::log(std::min(min_p, 1.0F));
  while (candidates.back().logit < floor) candidates.pop_back();
}

Token draw(const std::vector<Candidate>& candidates, double temperature,
           const SamplingNoise& noise) {
  Token winner = 0;
  double best = kBanned;
  for (const auto& [token, logit] : candidates) {
    const double score = (logit - candidates[0].logit) / temperature + noise(token);
    if (score > best || (score == best && token < winner)) {
      best = score;
      winner = token;
    }
  }
  return winner;
}

bool is_allowed(std::span<const uint64_t> allowed, Token token) {
  if (allowed.empty()) return true;
  return token / 64 < std::ssize(allowed) && (allowed[token / 64] >> token % 64 & 1) != 0;
}

void narrow_down(std::vector<Candidate>& candidates, const SampleRequest& request,
                 const SamplingNoise& noise) {
  const RareSamplers& rare = request.rare;
  if (rare.top_n_sigma > 0) keep_top_n_sigma(candidates, rare.top_n_sigma);
  if (request.top_k > 0 && request.top_k < std::ssize(candidates)) candidates.resize(request.top_k);
  if (rare.typical_p < 1) keep_typical(candidates, rare.typical_p);
  if (request.top_p < 1) keep_top_p(candidates, request.top_p);
  if (request.min_p > 0) keep_min_p(candidates, request.min_p);
  if (noise.happens(rare.xtc_probability)) exclude_top_choices(candidates, rare.xtc_threshold);
}

// What a token was drawn from.
struct Distribution {
  std::vector<Candidate> candidates;
  double temperature = 1;
};

Token choose(Distribution& drawn, std::span<const float> logits, const SampleRequest& request) {
  std::vector<float> adjusted(logits.begin(), logits.end());
  for (const auto& [token, penalty, offset] : request.adjustments) {
    const float logit = sanitize(logits[token]);
    adjusted[token] = (logit > 0 ? logit / penalty : logit * penalty) + offset;
  }
  Token lowest_allowed = 0;
  for (auto token = static_cast<Token>(logits.size()); token-- > 0;) {
    if (is_allowed(request.allowed, token)) {
      lowest_allowed = token;
    } else {
      adjusted[token] = kBanned;
    }
  }
  std::vector<Candidate>& candidates = drawn.candidates = sorted_candidates(adjusted);
  if (candidates.empty()) candidates.push_back({lowest_allowed, 0});
  const SamplingNoise noise(request.seed, request.position);
  narrow_down(candidates, request, noise);
  if (const double temperature = temperature_for(candidates, request); temperature > 0) {
    drawn.temperature = temperature;
  } else {
    candidates.resize(1);
  }
  return draw(candidates, drawn.temperature, noise);
}

}  // namespace

SampledToken sample(std::span<const float> logits, const SampleRequest& request) {
  Distribution reported;
  SampledToken result{.token =
                          request.forced ? *request.forced : choose(reported, logits, request)};
  if (!request.forced && !request.top_logprobs) return result;

  if (request.forced || !request.reports_after_sampling) reported = {sorted_candidates(logits)};
  const std::vector<double> logprobs = logprobs_of(reported.candidates, reported.temperature);
  const int top_count = std::min(request.top_logprobs.value_or(0), kMaxTopLogprobs);
  result.logprob = kBanned;
  for (size_t i = 0; i < logprobs.size(); ++i) {
    const Token token = reported.candidates[i].token;
    const auto logprob = static_cast<float>(logprobs[i]);
    if (token == result.token) result.logprob = logprob;
    if (result.top_count < top_count) result.top[result.top_count++] = {token, logprob};
  }
  return result;
}

}  // namespace ternd::reference
