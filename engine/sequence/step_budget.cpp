#include "engine/sequence/step_budget.h"

#include <algorithm>

namespace ternd {
namespace {

// The limit applies to the slowest of hundreds of noisy steps, so steps are sized to keep three in
// four of them within this share of it.
constexpr double kMargin = 0.6;
constexpr double kAimedQuantile = 0.75;

constexpr int kStepsBetweenPlainSteps = 32;
constexpr int kGrowth = 2;  // how far beyond the largest step so far the model is trusted

}  // namespace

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

StepLimit StepBudget::allow(const StepWork& decoding, bool low_latency, double copy_seconds) {
  model_.fit();
  int min_rows = kPromptStepRows;
  double seconds = kPromptStepSeconds;
  if (decoding.rows > 0) {
    min_rows = decoding.rows + 1;
    if (plain_steps_.is_full() && steps_since_plain_ < kStepsBetweenPlainSteps) {
      const double plain = plain_seconds(decoding);
      seconds = kMargin * (low_latency ? kStepLimitPlainSteps * plain : step_limit_seconds(plain));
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
  if (decoding.rows == 0) return kPromptStepSeconds / 2;
  if (!low_latency) return kCopySecondsBesideStreams;
  model_.fit();
  const double spare = (kMargin * kStepLimitPlainSteps - 1) * plain_seconds(decoding);
  return std::min(kCopySecondsBesideStreams, spare / 2);
}

// An overestimate would let steps overrun their limit, so this trusts the fastest recent step.
double StepBudget::plain_seconds(const StepWork& decoding) const {
  return model_.predict(decoding) * std::min(1.0, plain_steps_.slowdown(model_, 0));
}

bool StepBudget::fits(const StepWork& work, const StepLimit& limit) const {
  if (work.rows > limit.max_rows) return false;
  return work.rows <= limit.min_rows || model_.predict(work) < limit.predicted_seconds;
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
