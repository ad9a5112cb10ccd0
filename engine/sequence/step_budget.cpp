#include "engine/sequence/step_budget.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ternd {
namespace {

// The limit applies to the slowest of hundreds of noisy steps, so a step is aimed at the limit
// divided by kLeastHeadroom plus kHeadroomPerError times the error of recent predictions.
constexpr double kLeastHeadroom = 1.06;
constexpr double kHeadroomPerError = 4.2;
constexpr double kAimedQuantile = 0.75;  // of the recent steps' slowdowns
constexpr double kLargestError = 0.25;   // a stall says little about the next step
constexpr int kRememberedErrors = 48;
constexpr double kLuckiestSlowdown = 0.85;  // a smaller speed-up than this is taken for noise

constexpr double kLowLatencyCopyPlainSteps = 0.4;
// Pieces are timed as they run, so a step with them needs only this much room for the last one.
constexpr double kPieceHeadroom = 1.2;
constexpr int kStepsBetweenPlainSteps = 32;
constexpr int kGrowth = 2;  // a step of prompts alone is at most this many times the largest so far
constexpr double kLargestMixedGrowth = 4;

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
  double slowdown = prompt_steps_.slowdown(model_, kAimedQuantile);
  if (slowdown > kLuckiestSlowdown) slowdown = std::max(slowdown, 1.0);
  if (decoding.rows == 0 && turn_seconds_ == kUnlimitedTurn) {
    if (prefers_whole_steps_) return {.min_rows = max_rows_, .max_rows = max_rows_};
    return {.min_rows = kPromptStepRows,
            .max_rows = std::min(max_rows_, std::max(kPromptStepRows, kGrowth * largest_rows_)),
            .max_seconds = (kPromptStepSeconds - copy_seconds) / slowdown};
  }
  if (decoding.rows == 0) {
    // Another model has streams. A single row stands in for this one's plain step, on which the
    // limit depends.
    if (plain_steps_.empty() || prompt_steps_.empty()) return {.min_rows = 1, .max_rows = 1};
    checks_prediction_ = true;
    return limit_to((turn_seconds_ / headroom() - copy_seconds) / slowdown, 1);
  }
  checks_prediction_ = largest_plain_rows_ > 0;

  // Now and then, a step without prompt rows measures plain decoding, and the next measures what
  // one prompt row adds. The second kind also precedes any batch much larger than those measured.
  if ((steps_since_plain_ == kStepsBetweenPlainSteps && copy_seconds == 0) || turn_seconds_ == 0) {
    return {.min_rows = decoding.rows, .max_rows = decoding.rows};
  }
  const int min_rows = std::min(max_rows_, decoding.rows + 1);
  if (steps_since_plain_ > kStepsBetweenPlainSteps ||
      2 * decoding.rows >= 3 * largest_plain_rows_) {
    return {.min_rows = min_rows, .max_rows = min_rows};
  }

  const double plain = plain_seconds(decoding);
  const double longest = low_latency ? kStepLimitPlainSteps * plain : step_limit_seconds(plain);
  double seconds = std::min(longest, turn_seconds_) / headroom();
  if (low_latency) seconds = std::min(seconds, kFairMixedPlainSteps * plain);
  StepLimit limit = limit_to((seconds - copy_seconds) / slowdown, min_rows);
  limit.fair_seconds = kFairMixedPlainSteps * model_.predict(decoding);
  return limit;
}

double StepBudget::headroom() const { return kLeastHeadroom + kHeadroomPerError * error_; }

// Steps of one size cannot tell fixed costs from those of rows, so a larger step than the recent
// ones must fit even if all of its time turns out to be in proportion to its rows.
StepLimit StepBudget::limit_to(double seconds, int min_rows) const {
  const auto& [largest, measured] = prompt_steps_.largest();
  const double growth =
      std::clamp(seconds / std::max(measured, model_.predict(largest)), 1.0, kLargestMixedGrowth);
  return {.min_rows = min_rows,
          .max_rows =
              std::clamp(static_cast<int>(std::lround(growth * largest.rows)), min_rows, max_rows_),
          .max_seconds = seconds};
}

double StepBudget::timed_plain_seconds(const StepWork& decoding) {
  if (plain_steps_.empty()) return 0;
  model_.fit();
  return plain_seconds(decoding);
}

double StepBudget::copy_seconds(const StepWork& decoding, bool low_latency) {
  if (decoding.rows == 0 && turn_seconds_ == kUnlimitedTurn) return kPromptStepSeconds / 2;
  if (!low_latency) return kCopySecondsBesideStreams;
  model_.fit();
  return std::min(kCopySecondsBesideStreams, kLowLatencyCopyPlainSteps * plain_seconds(decoding));
}

double StepBudget::picture_step_seconds(const StepWork& decoding, bool low_latency) {
  if (decoding.rows == 0) return std::min(kPromptStepSeconds, turn_seconds_ / kPieceHeadroom);
  const double plain = timed_plain_seconds(decoding);
  const double longest =
      low_latency && plain > 0 ? kStepLimitPlainSteps * plain : step_limit_seconds(plain);
  return std::min(longest, turn_seconds_) / kPieceHeadroom;
}

double StepBudget::prompt_seconds(Position first, Position end) {
  const int rows = std::min(end - first, max_rows_);
  const int64_t depth = (int64_t{first} + end) / 2;
  model_.fit();
  return model_.predict({.rows = rows, .cached_tokens = depth, .attended_pairs = rows * depth}) *
         (end - first) / rows;
}

// An overestimate would let steps overrun their limit, so this trusts the fastest recent step.
double StepBudget::plain_seconds(const StepWork& decoding) const {
  return model_.predict(decoding) * std::min(1.0, plain_steps_.slowdown(model_, 0));
}

bool StepBudget::fits(const StepWork& work, const StepLimit& limit) const {
  if (work.rows > limit.max_rows) return false;
  return work.rows <= limit.min_rows || model_.predict(work) < limit.max_seconds;
}

void StepBudget::observe(const StepWork& work, int prompt_rows, double seconds) {
  seconds = std::max(seconds, kShortestStepSeconds);
  if (std::exchange(checks_prediction_, false)) {
    error_samples_ = std::min(error_samples_ + 1, kRememberedErrors);
    const double error = std::abs(model_.predict(work) / seconds - 1);
    error_ += (std::min(error, kLargestError) - error_) / error_samples_;
  }
  // The rows of a whole step share its copies, and would make those beside a stream seem cheap.
  if (!prefers_whole_steps_ || prompt_rows < work.rows || turn_seconds_ != kUnlimitedTurn) {
    model_.observe(work, seconds);
    if (prompt_rows > 0) prompt_steps_.add(work, seconds);
  }
  largest_rows_ = std::max(largest_rows_, work.rows);
  if (prompt_rows <= 1 && work.rows > prompt_rows) {
    // The second of the two measuring steps is not plain, and serves only the cost model.
    if (prompt_rows == 0 || steps_since_plain_ != kStepsBetweenPlainSteps + 1)
      plain_steps_.add(work, seconds);
    const bool is_first_of_two = prompt_rows == 0 && steps_since_plain_ == kStepsBetweenPlainSteps;
    steps_since_plain_ = is_first_of_two ? steps_since_plain_ + 1 : 0;
    largest_plain_rows_ = std::max(largest_plain_rows_, work.rows);
  } else if (work.rows > prompt_rows) {
    ++steps_since_plain_;
  } else {
    // No stream is running, so the machine's speed may have changed since plain steps were timed.
    steps_since_plain_ = kStepsBetweenPlainSteps + 2;
    if (work.rows == 1 && turn_seconds_ != kUnlimitedTurn) plain_steps_.add(work, seconds);
  }
}

}  // namespace ternd
