#pragma once

#include <array>
#include <cstdint>

#include "engine/sequence/step_cost.h"

namespace ternd {

// The longest that a step may take while anyone is generating.
double promised_pause_seconds(double plain_step_seconds);

// Copies may add this much to any step of plain decoding, and it stays within the margin.
inline constexpr double kCopySecondsBesideStreams = 0.025;

// How large a step that holds prompt tokens may be.
struct StepAllowance {
  int min_rows = 0;  // allowed whatever they cost
  int max_rows = 0;
  double predicted_seconds = 0;  // on the cost model's scale
};

// Turns the promised pauses into step sizes. The cost model says how steps compare; the last few
// steps say how fast the machine is now.
class StepBudget {
 public:
  explicit StepBudget(int max_rows) : max_rows_(max_rows) {}

  // For a step that starts with `decoding`: one row for each sequence that is generating. A
  // low_latency step is limited by the time of plain decoding, however short that is.
  StepAllowance allow(const StepWork& decoding, bool low_latency, double copy_seconds);

  // How long such a step may spend on copies to and from RAM. It leaves about as much for prompts.
  double copy_seconds(const StepWork& decoding, bool low_latency);

  bool fits(const StepWork& work, const StepAllowance& allowance) const;

  // Drafts count as prompt rows.
  void observe(const StepWork& work, int prompt_rows, double seconds);

 private:
  template <int Count>
  class RecentSteps {
   public:
    bool is_full() const { return added_ >= Count; }
    void add(const StepWork& work, double seconds) { steps_[added_++ % Count] = {work, seconds}; }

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

  int max_rows_;
  int largest_rows_ = 0;
  int64_t steps_since_plain_ = 0;
  StepCostModel model_;
  RecentSteps<5> plain_steps_;  // decoding, with one prompt token at most
  RecentSteps<9> prompt_steps_;
};

}  // namespace ternd
