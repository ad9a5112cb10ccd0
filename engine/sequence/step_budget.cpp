#include "engine/sequence/step_budget.h"

#include <algorithm>

namespace ternd {
namespace {

// While anyone is generating, a step takes at most the longer of these.
constexpr double kPauseSeconds = 0.1;
constexpr double kPauseDecodeSteps = 3;
// The promise is about the slowest of hundreds of noisy steps, so three in four are kept within
// this share of it.
constexpr double kMargin = 0.6;
constexpr double kAimedQuantile = 0.75;

// Otherwise prompts go in chunks of the longer of these.
constexpr double kChunkSeconds = 0.5;
constexpr int kFullSpeedRows = 64;

constexpr int kStepsBetweenPlainSteps = 32;
constexpr int kGrowth = 2;  // how far beyond the largest step so far the model is trusted

}  // namespace

double promised_pause_seconds(double plain_step_seconds) {
  return std::max(kPauseSeconds, kPauseDecodeSteps * plain_step_seconds);
}

template <int Count>
double StepBudget::RecentSteps<Count>::slowdown(const StepCostModel& model, double quantile) const {
  const auto count = static_cast<int>(std::min<int64_t>(added_, Count));
  if (count == 0) return 1;
  std::array<double, Count> ratios{};
  for (int i = 0; i < count; ++i) ratios[i] = steps_[i].seconds / model.predict(steps_[i].work);
  const auto chosen = ratios.begin() + static_cast<int>(quantile * (count - 1));
  std::nth_element(ratios.begin(), chosen, ratios.begin() + count);
  return *chosen;
}

StepAllowance StepBudget::allow(const StepWork& decoding, bool low_latency, double copy_seconds) {
  model_.fit();
  int min_rows = kFullSpeedRows;
  double seconds = kChunkSeconds;
  if (decoding.rows > 0) {
    min_rows = decoding.rows + 1;
    if (plain_steps_.is_full() && steps_since_plain_ < kStepsBetweenPlainSteps) {
      const double plain = plain_seconds(decoding);
      seconds = kMargin * (low_latency ? kPauseDecodeSteps * plain : promised_pause_seconds(plain));
    } else {
      seconds = 0;  // this step measures what plain decoding costs
    }
  }
  return {.min_rows = min_rows,
          .max_rows = std::min(max_rows_, std::max(min_rows, kGrowth * largest_rows_)),
          .predicted_seconds =
              (seconds - copy_seconds) / prompt_steps_.slowdown(model_, kAimedQuantile)};
}

double StepBudget::copy_seconds(const StepWork& decoding, bool low_latency) {
  if (decoding.rows == 0) return kChunkSeconds / 2;
  if (!low_latency) return kCopySecondsBesideStreams;
  model_.fit();
  const double spare = (kMargin * kPauseDecodeSteps - 1) * plain_seconds(decoding);
  return std::min(kCopySecondsBesideStreams, spare / 2);
}

// Too high a figure would break the promise, so this takes the lowest evidence.
double StepBudget::plain_seconds(const StepWork& decoding) const {
  return model_.predict(decoding) * std::min(1.0, plain_steps_.slowdown(model_, 0));
}

bool StepBudget::fits(const StepWork& work, const StepAllowance& allowance) const {
  if (work.rows > allowance.max_rows) return false;
  return work.rows <= allowance.min_rows || model_.predict(work) < allowance.predicted_seconds;
}

void StepBudget::observe(const StepWork& work, int prompt_rows, double seconds) {
  seconds = std::max(seconds, kShortestStepSeconds);
  model_.observe(work, seconds);
  largest_rows_ = std::max(largest_rows_, work.rows);
  if (prompt_rows > 0) prompt_steps_.add(work, seconds);
  if (prompt_rows <= 1 && work.rows > prompt_rows) {
    plain_steps_.add(work, seconds);
    steps_since_plain_ = 0;
  } else {
    ++steps_since_plain_;
  }
}

}  // namespace ternd
