#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

#include "engine/interface/scheduling_constants.h"
#include "engine/sequence/step_cost.h"

namespace ternd {

// The longest that a step may take while any sequence is generating. A plain step is one of
// decoding alone, with no prompt tokens and no drafts.
inline double step_limit_seconds(double plain_step_seconds) {
  return std::max(kStepLimitSeconds, kStepLimitPlainSteps * plain_step_seconds);
}

// The length of a model's turn when it is the only one with work, or when none has a stream.
inline constexpr double kUnlimitedTurn = std::numeric_limits<double>::infinity();

// How large a step that holds prompt tokens may be.
struct StepLimit {
  int min_rows = 0;  // allowed whatever they cost
  int max_rows = 0;
  // These two are compared with the cost model's predictions.
  double max_seconds = 0;
  double fair_seconds = 0;  // a step of this length gives prompts their share of the time
};

// Turns the limits on a step's time into limits on its size. The cost model says how steps compare
// with one another, and the last few steps say how fast and how noisy the machine is now.
class StepBudget {
 public:
  explicit StepBudget(int max_rows, bool prefers_whole_steps = false)
      : max_rows_(max_rows), prefers_whole_steps_(prefers_whole_steps) {}

  // Limits steps further, for the sake of other models. At 0, prompts get no rows beside a stream.
  void limit_turn(double seconds) { turn_seconds_ = seconds; }

  // Returns 0 until a plain step has been timed.
  double timed_plain_seconds(const StepWork& decoding);

  // `decoding` has one row for each generating sequence. With `low_latency`, the step is limited to
  // kFairMixedPlainSteps even if that is less than kStepLimitSeconds.
  StepLimit allow(const StepWork& decoding, bool low_latency, double copy_seconds);

  // How long such a step may spend on copies to and from RAM. About as much is left for prompts.
  double copy_seconds(const StepWork& decoding, bool low_latency);

  // How long a step may take in all, if it has pieces of a picture in place of prompt rows.
  double picture_step_seconds(const StepWork& decoding, bool low_latency);

  // The time that computing these rows of a prompt would take; 0 until some step has been timed.
  double prompt_seconds(Position first, Position end);

  bool fits(const StepWork& work, const StepLimit& limit) const;
  bool is_fair_to_prompts(const StepWork& work, const StepLimit& limit) const {
    return model_.predict(work) >= limit.fair_seconds;
  }

  // Drafts count as prompt rows.
  void observe(const StepWork& work, int prompt_rows, double seconds);

 private:
  template <int Count>
  class RecentSteps {
   public:
    void add(const StepWork& work, double seconds) { steps_[added_++ % Count] = {work, seconds}; }

    bool empty() const { return added_ == 0; }

    const auto& largest() const {
      return *std::ranges::max_element(steps_, {}, [](const Step& step) { return step.work.rows; });
    }

    // A quantile of measured over predicted time; 1 before the first step.
    double slowdown(const StepCostModel& model, double quantile) const;

   private:
    struct Step {
      StepWork work;
      double seconds = 0;
    };

    std::array<Step, Count> steps_{};
    int64_t added_ = 0;
  };

  double plain_seconds(const StepWork& decoding) const;
  double headroom() const;
  StepLimit limit_to(double seconds, int min_rows) const;

  int max_rows_;
  bool prefers_whole_steps_;  // see RunnerLimits
  double turn_seconds_ = kUnlimitedTurn;
  int largest_rows_ = 0;
  int largest_plain_rows_ = 0;
  int64_t steps_since_plain_ = 0;
  StepCostModel model_;
  bool checks_prediction_ = false;  // the step being sized will update `error_`
  double error_ = 0.15;             // the mean relative error of recent mixed steps' predictions
  int error_samples_ = 1;           // the initial guess counts as one
  RecentSteps<5> plain_steps_;      // steps of decoding, with at most one prompt row
  RecentSteps<9> prompt_steps_;
};

}  // namespace ternd
