#include "engine/speculation/verify_cost.h"

#include <algorithm>
#include <cmath>

namespace ternd {
namespace {

constexpr int kBaselineSteps = 2;
constexpr int kBaselineLifetime = 256;
constexpr int kStepsBetweenBaselines = 48;

// A ratio is fresh for this many steps after one sample, and four times as long after each more.
constexpr int kShortestLifetime = 16;
constexpr int kTrustedSamples = 3;

constexpr int kRememberedSamples = 8;
constexpr double kLargestSurprise = 1.3;  // beyond this, a step is taken to have stalled
constexpr double kBaselinePull = 0.3;

// The first two are fractions of what one sequence's row costs in a plain step.
constexpr double kLeastRowCost = 0.01;
constexpr double kOptimisticFirstRowCost = 0.25;
constexpr double kOptimisticShare = 0.6;  // of the rise that the neighbouring ratios suggest
constexpr int kTileRows = 4;

double damped(double surprise, double weight) {
  return std::pow(std::clamp(surprise, 1 / kLargestSurprise, kLargestSurprise), weight);
}

// Calls `fill` for each number of drafts, with the nearest `known` ones below and above, or 0.
template <typename Known, typename Fill>
void interpolate(int count, const Known& known, const Fill& fill) {
  int below = 0;
  int above = 0;
  for (int drafts = 1; drafts < count; ++drafts) {
    while (above < count && (above < drafts || !known(above))) ++above;
    if (above == drafts) below = drafts;
    fill(drafts, below, above < count ? above : 0);
  }
}

}  // namespace

bool VerifyCost::Ratio::is_fresh(int64_t now) const {
  if (samples == 0) return false;
  return now - measured_at < kShortestLifetime << 2 * (std::min(samples, kTrustedSamples) - 1);
}

void VerifyCost::Ratio::add(double sample, int64_t now) {
  const bool is_doubtful = samples < kTrustedSamples || !is_fresh(now);
  if (samples == 0 || (is_doubtful && sample * kLargestSurprise * kLargestSurprise < value)) {
    value = sample;
    samples = 1;
  } else {
    samples = std::min(samples + 1, kRememberedSamples);
    value *= damped(sample / value, 1.0 / samples);
  }
  value = std::max(value, 1.0);
  measured_at = now;
}

bool VerifyCost::has_baseline(int64_t now) const {
  return plain_count_ >= kBaselineSteps && now - last_step_at_ < kBaselineLifetime &&
         steps_since_plain_ < kStepsBetweenBaselines;
}

double VerifyCost::plain_seconds() const {
  std::array<double, kPlainTimes> sorted = plain_times_;
  const auto count = std::clamp<int64_t>(plain_count_, 1, kPlainTimes);
  const auto middle = sorted.begin() + (count - 1) / 2;
  std::nth_element(sorted.begin(), middle, sorted.begin() + count);
  return *middle;
}

void VerifyCost::estimate(int sequences, int64_t now, std::vector<DraftCost>& costs) const {
  const auto is_measured = [&](int drafts) { return ratios_[drafts].samples > 0; };
  int measured = static_cast<int>(ratios_.size()) - 1;
  while (measured > 0 && !is_measured(measured)) --measured;
  const int count =
      std::min(static_cast<int>(ratios_.size()), 2 * measured + std::max(1, sequences / 2) + 1);
  costs.assign(count, {});

  const double row = 1.0 / sequences;
  const auto ratio = [&](int drafts) { return ratios_[drafts].value; };
  const auto slope = [&](int below, int above, double unmeasured) {
    if (above > below) return (ratio(above) - ratio(below)) / (above - below);
    return below > 0 ? (ratio(below) - 1) / below : unmeasured;
  };
  const auto at_least = [&](int drafts, double cost) {
    return std::max(cost, 1 + kLeastRowCost * row * drafts);
  };
  interpolate(count, is_measured, [&](int drafts, int below, int above) {
    DraftCost& cost = costs[drafts];
    cost.expected = at_least(drafts, ratio(below) + slope(below, above, row) * (drafts - below));
  });
  const auto is_fresh = [&](int drafts) { return ratios_[drafts].is_fresh(now); };
  interpolate(count, is_fresh, [&](int drafts, int below, int above) {
    DraftCost& cost = costs[drafts];
    const double rise = slope(below, above, kOptimisticFirstRowCost * row / kOptimisticShare);
    cost.optimistic = at_least(drafts, ratio(below) + kOptimisticShare * rise * (drafts - below));
    // No row costs more than the mean of those before it, unless it begins a tile.
    cost.pessimistic = ratio(below) * (sequences + drafts) / (sequences + below);
    cost.pessimistic = std::max(cost.pessimistic, ratio(below) + kTileRows * slope(below, 0, 0));
    if (above > 0) cost.pessimistic = std::min(cost.pessimistic, ratio(above));
    if (ratios_[drafts].samples >= kTrustedSamples)
      cost.pessimistic = std::min(cost.pessimistic, ratio(drafts));
    cost.expected = std::min(cost.expected, at_least(drafts, cost.pessimistic));
  });
}

void VerifyCost::observe(int drafts, double seconds, int64_t now) {
  if (now - last_step_at_ >= kBaselineLifetime) plain_count_ = 0;
  last_step_at_ = now;
  if (drafts == 0) return observe_plain(seconds);
  ++steps_since_plain_;
  if (plain_count_ == 0 || drafts >= std::ssize(ratios_)) return;
  Ratio& ratio = ratios_[drafts];
  const double plain = plain_seconds();
  if (ratio.samples >= kTrustedSamples) add_plain_time(seconds / ratio.value);
  ratio.add(seconds / plain, now);
}

// After a run of steps with drafts, the plain time has been inferred from the ratios alone. Those
// may all have drifted together, so a real plain step corrects them.
void VerifyCost::observe_plain(double seconds) {
  if (steps_since_plain_ >= kPlainTimes && plain_count_ > 0) {
    const double correction = damped(plain_seconds() / seconds, kBaselinePull);
    for (Ratio& ratio : ratios_) ratio.value = std::max(1.0, ratio.value * correction);
    ratios_.front().value = 1;
    for (double& time : plain_times_) time /= correction;
  }
  steps_since_plain_ = 0;
  last_plain_ = {last_plain_[1], seconds};
  add_plain_time(seconds);
}

}  // namespace ternd
