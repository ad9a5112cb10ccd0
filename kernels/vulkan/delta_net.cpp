#include "kernels/vulkan/delta_net.h"

namespace ternd::vulkan {

void DeltaNet::begin_step(const Batch& batch, Address page_ids) {
  batch_ = &batch;
  page_ids_ = page_ids;
  staged_runs_ = 0;
}

void DeltaNet::advance(const DeltaNetInput& input, const DeltaNetWeights& weights,
                       const StateLayer& state, const std::optional<Rows>& output) {
  if (staged_runs_ == 0) stage_runs();
  const StateLayout& layout = state.layout;
  const int rows = static_cast<int>(row_runs_.size());
  const DeltaNetRecord record = input.record.value_or(DeltaNetRecord{});
  ScratchPlan plan;
  const int64_t convolved = plan.add(Rows{{}, rows, layout.mixed_heads() * kDeltaHeadSize}.bytes());
  const int64_t decays = plan.add(Rows{{}, rows, 2 * layout.value_heads}.bytes());
  const Address scratch = stream_.scratch(plan.bytes());
  const shader::DeltaLayer layer{
      .runs = staged_runs_,
      .row_runs = staged_row_runs_,
      .page_ids = page_ids_,
      .page_addresses = stream_.table_of(state.pool, state.page_stride),
      .mixed = address(input.mixed),
      .convolved = scratch + convolved,
      .decays = scratch + decays,
      .gates = address(input.gates),
      .alphas = address(input.alphas),
      .betas = address(input.betas),
      .outputs = address(output),
      .recorded_mixed = address(record.mixed),
      .recorded_alphas = address(record.alphas),
      .recorded_betas = address(record.betas),
      .convolution = address(weights.convolution),
      .decay_rates = address(weights.decay_rates),
      .decay_biases = address(weights.decay_biases),
      .norm = address(weights.norm.weights),
      .key_heads = layout.key_heads,
      .value_heads = layout.value_heads,
      .first_block = state.first_block,
      .blocks_per_page = static_cast<int>(state.page_stride / kStateBlockBytes),
      .pool_offset = static_cast<int>(state.pool.offset),
      .epsilon = weights.norm.epsilon};
  const shader::StagedParameters parameters{stream_.stage(std::span(&layer, 1))};
  Variant recurrence(kDeltaAdvanceShader, kDeltaHeadSize);
  recurrence.has_full_subgroups = true;
  recurrence.lanes = stream_.card().is_intel ? stream_.card().nearest_lanes(8, kDeltaHeadSize) : 0;
  stream_.launch({kDeltaConvolveShader, kDeltaHeadSize}, {layout.mixed_heads(), rows}, parameters);
  stream_.launch(recurrence, {layout.strip_blocks(), static_cast<int>(runs_.size())}, parameters);
  if (output)
    stream_.launch({kDeltaNormaliseShader, kDeltaHeadSize}, {layout.value_heads, rows}, parameters);
}

void DeltaNet::stage_runs() {
  runs_.clear();
  row_runs_.assign(batch_->tokens.size(), -1);
  for (const Batch::Run& run : batch_->runs) {
    std::fill_n(row_runs_.begin() + run.first_row, run.rows, static_cast<int32_t>(runs_.size()));
    runs_.push_back({run.first_row, run.rows, run.state_table,
                     batch_->positions[run.first_row] == 0 ? 1 : 0, run.is_tentative ? 1 : 0,
                     run.first_tentative});
  }
  staged_runs_ = stream_.stage(runs_);
  staged_row_runs_ = stream_.stage(row_runs_);
}

}  // namespace ternd::vulkan
