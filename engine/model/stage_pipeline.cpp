#include "engine/model/stage_pipeline.h"

#include <algorithm>
#include <utility>

#include "engine/model/row_allocator.h"
#include "engine/model/step_cuts.h"

namespace ternd {
namespace {

// To read an early stage's residual at once, the host would have to wait for that stage.
class TapKeeper final : public ResidualReader {
 public:
  explicit TapKeeper(const std::map<int, Rows>& taps) : taps_(taps) {}

  void read_residual(int layer, int /*first_row*/, Rows residual, Backend& device) override {
    const auto tap = taps_.find(layer);
    if (tap != taps_.end()) device.copy(residual.buffer, tap->second.buffer, residual.bytes());
  }

 private:
  const std::map<int, Rows>& taps_;
};

void download_rows(Backend& device, Rows rows, std::vector<float>& values) {
  values.resize(rows.bytes() / sizeof(float));
  if (!values.empty()) device.download(rows.buffer, values);
}

int count_below(std::span<const int32_t> ascending, int row) {
  return static_cast<int>(std::ranges::lower_bound(ascending, row) - ascending.begin());
}

}  // namespace

void StagePipeline::add_stage(Backend& backend, const DevicePages& pool, Transformer layers) {
  stages_.push_back({backend, pool, std::move(layers)});
}

void StagePipeline::set_observer(StepObserver* observer, Rows largest) {
  observer_ = observer;
  if (observer == nullptr) return;
  for (RunningStage& stage : stages().first(stages_.size() - 1)) {
    const Stage& own = stage.layers.stage();
    for (int layer = own.first_layer; layer < own.end_layer(); ++layer) {
      if (!observer->reads(layer)) continue;
      stage.taps[layer] = RowAllocator{stage.backend}(largest.count, largest.width);
    }
  }
}

// The last stage is awaited only when its next chunk is ready. So it may still have the previous
// step while the first stage begins this one.
void StagePipeline::run(const Step& step) {
  const int chunks = static_cast<int>(step.cuts.size()) - 1;
  const int last = static_cast<int>(stages_.size()) - 1;
  if (std::ssize(carried_) < chunks) carried_.resize(chunks);
  vectors_.clear();
  for (int round = 0; round < chunks + last; ++round) {
    for (int index = 0; index <= last; ++index) {
      RunningStage& stage = stages_[index];
      if (stage.is_busy && index < last) carry_from(stage);
      const int chunk = round - index;
      if (chunk < 0 || chunk >= chunks) continue;
      if (stage.is_busy) finish();
      start(stage, step, chunk);
      if (index < last || chunk + 1 < chunks) stage.backend.flush();
    }
  }
}

void StagePipeline::finish() {
  RunningStage& stage = stages_.back();
  if (const Rows pooled = std::exchange(pooled_, {}); pooled.count > 0) {
    const size_t count = pooled.bytes() / sizeof(float);
    vectors_.resize(vectors_.size() + count);
    stage.backend.download(pooled.buffer, std::span(vectors_).last(count));
  }
  stage.backend.finish();
  stage.is_busy = false;
}

void StagePipeline::start(RunningStage& stage, const Step& step, int chunk) {
  const int first_row = step.cuts[chunk];
  if (stages_.size() > 1) slice_batch(step.batch, first_row, step.cuts[chunk + 1], stage.batch);
  const Batch& batch = stages_.size() > 1 ? stage.batch : step.batch;
  stage.is_busy = true;
  stage.chunk = chunk;
  stage.residual =
      stage.layers.begin(batch, first_row, count_below(step.batch.tentative_rows, first_row));
  stage.layer_inputs = stage.layers.layer_inputs(batch);
  if (&stage == &stages_.front()) {
    embed(stage, step, chunk);
  } else {
    take_over(stage, step, chunk);
  }
  if (&stage == &stages_.back()) return run_last_stage(batch, step, chunk);
  TapKeeper keeper(stage.taps);
  stage.layers.run_early_layers(batch, &keeper);
}

void StagePipeline::embed(RunningStage& stage, const Step& step, int chunk) {
  if (RunningStage& holder = stages_[embedding_stage_]; &holder == &stage) {
    stage.layers.embed(stage.residual);
  } else {
    const Rows embedded = holder.layers.begin(stage.batch);
    holder.layers.embed(embedded);
    transfer_.carry(holder.backend, embedded, stage.backend, stage.residual);
  }
  const size_t width = stage.residual.width;
  for (const InputRows& rows : step.input_rows) {
    const int first = std::max(rows.first_row, step.cuts[chunk]);
    const int end = std::min(rows.first_row + static_cast<int>(rows.values.size() / width),
                             step.cuts[chunk + 1]);
    if (first >= end) continue;
    stage.backend.upload(
        stage.residual.slice(first - step.cuts[chunk], 1).buffer,
        rows.values.subspan((first - rows.first_row) * width, (end - first) * width));
  }
  stage.layers.make_layer_inputs(stage.residual);
}

// The taps pass through the residual's rows, which are free until the residual itself arrives.
void StagePipeline::take_over(RunningStage& stage, const Step& step, int chunk) {
  const Carried& carried = carried_[chunk];
  if (&stage == &stages_.back()) {
    for (const auto& [layer, values] : carried.taps) {
      stage.backend.upload(stage.residual.buffer, values);
      observer_->read_residual(layer, step.cuts[chunk], stage.residual, stage.backend);
    }
  }
  stage.backend.upload(stage.residual.buffer, carried.residual);
  if (stage.layer_inputs.width > 0) {
    stage.backend.upload(stage.layer_inputs.buffer, carried.layer_inputs);
  }
}

void StagePipeline::run_last_stage(const Batch& batch, const Step& step, int chunk) {
  Transformer& layers = stages_.back().layers;
  const Rows outputs = layers.run_layers(batch, observer_);
  if (outputs.count == 0) return;
  if (step.samples.empty()) {
    pooled_ = layers.pool(outputs);
    return;
  }
  const int first = count_below(step.batch.output_rows, step.cuts[chunk]);
  layers.sample(outputs, step.samples.subspan(first, outputs.count),
                step.results.subspan(first, outputs.count));
}

void StagePipeline::carry_from(RunningStage& stage) {
  Carried& carried = carried_[stage.chunk];
  download_rows(stage.backend, stage.residual, carried.residual);
  if (&stage == &stages_.front()) {
    download_rows(stage.backend, stage.layer_inputs, carried.layer_inputs);
  }
  for (const auto& [layer, tap] : stage.taps) {
    download_rows(stage.backend, tap.slice(0, stage.residual.count), carried.taps[layer]);
  }
  stage.backend.finish();
  stage.is_busy = false;
}

}  // namespace ternd
