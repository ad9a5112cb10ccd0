#pragma once

#include <span>
#include <vector>

#include "engine/interface/encoder.h"
#include "engine/interface/runner.h"
#include "engine/scheduler/model_scheduler.h"
#include "engine/sequence/step_cost.h"

namespace ternd {

// The limits by which an encoder's requests are checked, and fed to its scheduler.
inline RunnerLimits request_limits(const EncoderLimits& limits) {
  return {.context = limits.context,
          .step_tokens = limits.batch_tokens,
          .vocabulary = limits.vocabulary,
          .vector_size = limits.vector_size};
}

// Gathers an encoder's inputs into batches, and decides how many layers of which batch each step
// runs. Each sequence is one input. An owner's count is of tokens times layers, so that a long
// input is charged as it goes, and others can overtake it between its layers.
class EncoderScheduler : public ModelScheduler {
 public:
  explicit EncoderScheduler(const EncoderLimits& limits);

  void add(Sequence& sequence) override;
  void remove(Sequence& sequence) override;
  bool prepare(double now, double turn_seconds) override;
  bool has_work() const override { return fair_share_.root().sequences > 0; }
  StepNeeds needs() override;
  std::span<Sequence* const> running() const override { return running_; }  // in any lane
  FairShare& fair_share() override { return fair_share_; }
  void report(EngineStats& stats) const override;

  const EncoderStep& plan() const { return step_; }

  // Takes the step's time. Returns the sequences that it finished, which have left the scheduler.
  std::span<Sequence* const> commit(double seconds);

 private:
  // A batch has its own tokens and results, since it keeps its rows when a sequence is removed.
  struct Lane {
    bool is_free() const { return members == 0; }

    std::vector<Sequence*> sequences;  // one for each input; null once removed
    int members = 0;                   // those that are not null
    std::vector<EncoderInput> inputs;
    std::vector<Token> tokens;  // never reallocated: the inputs point into it
    std::vector<float> vectors;
    StepWork work;  // of one layer
    int next_layer = 0;
    double layer_seconds = 0;
  };

  Lane& choose_lane(double now);
  bool may_overtake(const Sequence& queued, const Sequence& running) const;
  void fill(Lane& lane, double now);
  bool fits(const StepWork& work) const;
  void admit(Sequence& sequence, Lane& lane, double now);
  void finish(Lane& lane);
  void dismiss(Sequence& sequence);

  EncoderLimits limits_;
  FairShare fair_share_;
  std::vector<Lane> lanes_;
  std::vector<Sequence*> running_;
  StepCostModel layer_cost_;
  int largest_rows_ = 0;
  EngineStats counters_;

  EncoderStep step_;
  std::vector<Sequence*> finished_;
};

}  // namespace ternd
