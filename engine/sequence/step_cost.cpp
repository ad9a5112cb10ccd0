#include "engine/sequence/step_cost.h"

#include <algorithm>
#include <numeric>

namespace ternd {
namespace {

constexpr int kShallowDepth = 256;
constexpr double kMemory = 0.9;  // the weight that a class's older steps keep at each new one
constexpr double kHalfWeightSteps = 16;
constexpr double kLeastWeight = 0.01;
constexpr double kRidge = 1e-4;  // spreads the time over terms that the data cannot tell apart
constexpr int kSweeps = 100;

// Wrongly believing in tiles makes their last rows look free, so that term needs stronger evidence.
constexpr int kTileTerm = 4;
constexpr double kTileRidge = 3e-4;

}  // namespace

// The two `max` terms are there because the first two to four rows, by weight type, are multiplied
// in the time that reading the weights takes anyway. The next term is for kernels that work on
// whole tiles of rows.
StepCostModel::Terms StepCostModel::terms_of(const StepWork& work) {
  return {1,
          static_cast<double>(work.rows),
          static_cast<double>(std::max(work.rows, 2)),
          static_cast<double>(std::max(work.rows, 4)),
          static_cast<double>(round_up(work.rows, kSmallTile)),
          static_cast<double>(work.sampled_rows),
          static_cast<double>(work.cached_tokens),
          static_cast<double>(work.attended_pairs)};
}

// Rows go by powers of two, and mean depths by powers of four.
int StepCostModel::class_of(const StepWork& work) {
  const int rows = bits_in(work.rows - 1);
  const int depth = divide_up(bits_in(work.attended_pairs / work.rows / kShallowDepth), 2);
  return std::min(rows, kRowClasses - 1) * kDepthClasses + std::min(depth, kDepthClasses - 1);
}

// The machine's speed drifts, so an old class decides only what the recent ones leave open.
double StepCostModel::weight_of(const Moments& moments) const {
  const auto age = static_cast<double>(steps_ - moments.last_step);
  return std::max(kLeastWeight, kHalfWeightSteps / (kHalfWeightSteps + age));
}

void StepCostModel::observe(const StepWork& work, double seconds) {
  Terms rates = terms_of(work);
  for (double& rate : rates) rate /= seconds;
  Moments& moments = classes_[class_of(work)];
  const double memory = kMemory * weight_of(moments);
  moments.last_step = ++steps_;
  for (int i = 0; i < kTerms; ++i) {
    moments.sums[i] = memory * moments.sums[i] + rates[i];
    for (int j = 0; j < kTerms; ++j) {
      moments.products[i][j] = memory * moments.products[i][j] + rates[i] * rates[j];
    }
  }
}

// Projected coordinate descent, from the previous coefficients.
void StepCostModel::fit() {
  Moments total;
  for (const Moments& moments : classes_) {
    if (moments.last_step == 0) continue;
    const double weight = weight_of(moments);
    for (int i = 0; i < kTerms; ++i) {
      total.sums[i] += weight * moments.sums[i];
      for (int j = 0; j < kTerms; ++j) total.products[i][j] += weight * moments.products[i][j];
    }
  }
  for (int i = 0; i < kTerms; ++i)
    total.products[i][i] *= 1 + (i == kTileTerm ? kTileRidge : kRidge);
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (int i = 0; i < kTerms; ++i) {
      const Terms& row = total.products[i];
      if (row[i] == 0) continue;
      const double explained =
          std::inner_product(row.begin(), row.end(), coefficients_.begin(), 0.0);
      coefficients_[i] = std::max(0.0, coefficients_[i] + (total.sums[i] - explained) / row[i]);
    }
  }
}

double StepCostModel::predict(const StepWork& work) const {
  const Terms terms = terms_of(work);
  return std::inner_product(terms.begin(), terms.end(), coefficients_.begin(), 0.0);
}

}  // namespace ternd
