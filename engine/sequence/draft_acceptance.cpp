#include "engine/sequence/draft_acceptance.h"

#include <algorithm>
#include <cmath>

namespace ternd {
namespace {

// Where each grade but the first begins.
constexpr std::array<int, Evidence::kGrades - 1> kStrengthGrades{2, 3, 4, 6, 8, 12, 20};
constexpr std::array<float, Evidence::kGrades - 1> kProbabilityGrades{0.1F,  0.2F, 0.35F, 0.5F,
                                                                      0.65F, 0.8F, 0.93F};

// The initial rates. Each counts as kStartingTrials observations.
constexpr double kStartingRates[Evidence::kSources][Evidence::kGrades] = {
    {0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.9, 0.95},    // kLookup
    {0.05, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.95},   // kRecalled
    {0.97, 0.9, 0.6},                               // kDictated
    {0.2, 0.3, 0.4, 0.55, 0.65, 0.8, 0.9, 0.97},    // kGreedyModel
    {0.35, 0.45, 0.55, 0.65, 0.7, 0.8, 0.9, 0.97},  // kSampledModel
    {0.6, 0.55},                                    // kUnaskedModel
    {0.2, 0.3, 0.4, 0.55, 0.65, 0.8, 0.9, 0.97},    // kGreedyBlock
    {0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97},      // kSampledBlock
    {0.7, 0.6},                                     // kUnaskedBlock
};
constexpr int kStartingTrials = 4;
constexpr int kRememberedTrials = 256;

constexpr double kLeastRate = 0.01;
constexpr double kBiasStep = 0.3;
constexpr double kLargestBias = 4;

template <typename Value>
int grade_of(const std::array<Value, Evidence::kGrades - 1>& starts, Value value) {
  return static_cast<int>(std::ranges::upper_bound(starts, value) - starts.begin());
}

}  // namespace

Evidence Evidence::of_match(int strength, bool is_recalled) {
  return {is_recalled ? kRecalled : kLookup, grade_of(kStrengthGrades, strength)};
}

Evidence Evidence::of_dictated(bool has_chosen_space, bool is_last) {
  if (is_last) return {kDictated, kDictatedLast};
  return {kDictated, has_chosen_space ? kDictatedWithSpace : kPlainlyDictated};
}

Evidence Evidence::of_model(DrafterStyle style, float probability, bool greedy) {
  const int grade = grade_of(kProbabilityGrades, probability);
  if (style == DrafterStyle::kBlocks) return {greedy ? kGreedyBlock : kSampledBlock, grade};
  return {greedy ? kGreedyModel : kSampledModel, grade};
}

Acceptance::Acceptance() {
  for (int source = 0; source < Evidence::kSources; ++source) {
    for (int grade = 0; grade < Evidence::kGrades; ++grade) {
      rates_[source][grade] = {kStartingRates[source][grade], kStartingTrials};
    }
  }
}

double Acceptance::chance(const Evidence& evidence, const AcceptanceBias& bias) const {
  const double rate =
      std::clamp(rates_[evidence.source][evidence.grade].value, kLeastRate, 1 - kLeastRate);
  const double odds = rate / (1 - rate) * std::exp(bias[evidence.source]);
  return odds / (1 + odds);
}

void Acceptance::observe(const Evidence& evidence, bool right, AcceptanceBias& bias) {
  const double outcome = right ? 1 : 0;
  const double surprise = outcome - chance(evidence, bias);
  double& own = bias[evidence.source];
  own = std::clamp(own + kBiasStep * surprise, -kLargestBias, kLargestBias);

  Rate& rate = rates_[evidence.source][evidence.grade];
  rate.trials = std::min(rate.trials + 1, kRememberedTrials);
  rate.value += (outcome - rate.value) / rate.trials;
}

}  // namespace ternd
