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

Token draw(const std::vector<Candidate>& candidates, const SampleRequest& request) {
  const SamplingNoise noise(request.seed, request.position);
  Token winner = 0;
  double best = kBanned;
  for (const auto& [token, logit] : candidates) {
    const double score = (logit - candidates[0].logit) / request.temperature + noise(token);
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

Token choose(std::span<const float> logits, const SampleRequest& request) {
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
  std::vector<Candidate> candidates = sorted_candidates(adjusted);
  if (candidates.empty()) return lowest_allowed;
  if (request.top_k > 0 && request.top_k < std::ssize(candidates)) candidates.resize(request.top_k);
  if (request.top_p < 1) keep_top_p(candidates, request.top_p);
  if (request.min_p > 0) keep_min_p(candidates, request.min_p);
  return request.temperature > 0 ? draw(candidates, request) : candidates[0].token;
}

}  // namespace

SampledToken sample(std::span<const float> logits, const SampleRequest& request) {
  SampledToken result{.token = request.forced ? *request.forced : choose(logits, request)};
  if (!request.forced && !request.top_logprobs) return result;

  const std::vector<Candidate> candidates = sorted_candidates(logits);
  const double log_mass = std::log(total_mass(candidates));
  const int top_count = std::min(request.top_logprobs.value_or(0), kMaxTopLogprobs);
  result.logprob = kBanned;
  for (const auto& [token, logit] : candidates) {
    const auto logprob = static_cast<float>(logit - candidates[0].logit - log_mass);
    if (token == result.token) result.logprob = logprob;
    if (result.top_count < top_count) result.top[result.top_count++] = {token, logprob};
  }
  return result;
}

}  // namespace ternd::reference
