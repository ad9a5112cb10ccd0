#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/model/transformer.h"

namespace ternd {

// Takes the chunks of a step through a model's stages. In each round every stage is given its next
// chunk, so the host waits for one card only while the others have work. Rows pass between stages
// by way of the host's memory, so the devices need not know of one another.
class StagePipeline {
 public:
  struct RunningStage {
    Backend& backend;
    DevicePages pool;
    Transformer layers;
    std::map<int, Rows> taps;  // by layer: copies of the residual, for the observer

    // The chunk that it was last given.
    bool is_busy = false;
    int chunk = 0;
    Batch batch;  // unused if there is only one stage
    Rows residual;
    Rows layer_inputs;
  };

  // A picture's rows, which take the place of the embeddings from a row of the batch on.
  struct InputRows {
    int first_row = 0;
    std::span<const float> values;
  };

  struct Step {
    const Batch& batch;
    std::span<const int> cuts;  // as `cut_step` gives them
    std::span<const InputRows> input_rows;
    std::span<const SampleRequest> samples;  // for each output row, unless the model is pooled
    std::span<SampledToken> results;
  };

  explicit StagePipeline(int embedding_stage) : embedding_stage_(embedding_stage) {}

  void add_stage(Backend& backend, const DevicePages& pool, Transformer layers);
  std::span<RunningStage> stages() { return stages_; }
  const RunningStage& last() const { return stages_.back(); }

  // The observer then reads all that it wants on the last stage's device. `largest` has the shape
  // of the largest step's residual.
  void set_observer(StepObserver* observer, Rows largest);

  // Returns once the last stage has been given the last chunk, which is not yet flushed. The next
  // step may be run without a `finish` between, if this one has no output rows.
  void run(const Step& step);

  // Waits for the last stage, after which the step's results or vectors are there.
  void finish();

  // What `Transformer::pool` made of the output rows.
  std::span<const float> vectors() const { return vectors_; }

 private:
  // What the host holds of a chunk between two stages.
  struct Carried {
    std::vector<float> residual;
    std::vector<float> layer_inputs;
    std::map<int, std::vector<float>> taps;
  };

  void start(RunningStage& stage, const Step& step, int chunk);
  void embed(RunningStage& stage, const Step& step, int chunk);
  void take_over(RunningStage& stage, const Step& step, int chunk);
  void run_last_stage(const Batch& batch, const Step& step, int chunk);
  void carry_from(RunningStage& stage);

  int embedding_stage_;
  std::vector<RunningStage> stages_;
  StepObserver* observer_ = nullptr;
  std::vector<Carried> carried_;
  StageTransfer transfer_;
  Rows pooled_;  // of the last stage's chunk
  std::vector<float> vectors_;
};

}  // namespace ternd
