#include "kernels/cpu/delta_net.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/check.h"
#include "kernels/cpu/arena.h"
#include "kernels/reference/delta_net.h"
#include "kernels/reference/elementwise.h"

namespace ternd::cpu {
namespace {

// Tokens that a strip takes in one call. Their queries and keys are copied side by side, since rows
// a power of two apart would evict one another from L1.
constexpr int kStretchTokens = 32;
static_assert(kStretchTokens > kMaxDraftTokens, "a tentative run must be one stretch");

constexpr auto kOnes = [] {
  std::array<float, kDeltaHeadSize> ones{};
  ones.fill(1);
  return ones;
}();

std::span<float> head_of(const Rows& rows, int row, int head) {
  return row_of(rows, row).subspan(head * kDeltaHeadSize, kDeltaHeadSize);
}

// One sequence's part of the operation.
struct RunState {
  const KernelSet& kernels;
  const Batch& batch;
  const Batch::Run& run;
  const DeltaNetInput& input;
  const DeltaNetWeights& weights;
  const StateLayer& state;
  const std::optional<Rows>& output;

  bool is_new() const { return batch.positions[run.first_row] == 0; }

  float* block(int index) const {
    const auto per_page = static_cast<int>(state.page_stride / kStateBlockBytes);
    index += state.first_block;
    const PageId page = batch.pages[run.state_table + index / per_page];
    return address<float>(
        state.pool.at(page * state.page_stride + index % per_page * kStateBlockBytes));
  }

  // What the run may overwrite: `stored` itself, or a copy of it in `spare` if it is tentative.
  float* writable(float* stored, std::span<float> spare) const {
    if (!run.is_tentative) return stored;
    std::copy_n(stored, spare.size(), spare.begin());
    return spare.data();
  }

  // `head` counts query, key and value heads.
  void convolve(int head) const {
    const StateLayout& layout = state.layout;
    float* history = block(layout.strip_blocks() + head / StateLayout::kHistoriesPerBlock) +
                     head % StateLayout::kHistoriesPerBlock * StateLayout::kHistoryFloats;
    if (is_new()) std::fill_n(history, StateLayout::kHistoryFloats, 0.0F);
    float spare[StateLayout::kHistoryFloats];
    history = writable(history, spare);
    const float* taps = address<float>(weights.convolution) + head * kDeltaHeadSize;
    const float scale = head < layout.key_heads ? 1 / std::sqrt(float{kDeltaHeadSize}) : 1;
    for (int row = run.first_row; row < run.first_row + run.rows; ++row) {
      const std::span<float> values = head_of(input.mixed, row, head);
      reference::convolve(values.data(), taps, input.mixed.width, history);
      kernels.gate_with_silu(values.data(), kOnes.data(), kDeltaHeadSize);
      if (head < 2 * layout.key_heads) reference::l2_norm(values, weights.norm.epsilon, scale);
    }
  }

  void recur(int head) const {
    TERND_CHECK(!run.is_tentative || run.rows <= kStretchTokens);
    if (is_new()) {
      for (int strip = 0; strip < kStateStrips; ++strip) {
        std::fill_n(block(head * kStateStrips + strip), kStateBlockFloats, 0.0F);
      }
    }
    const int end = run.first_row + run.rows;
    for (int first = run.first_row; first < end; first += kStretchTokens) {
      recur_stretch(head, first, std::min(kStretchTokens, end - first));
    }
  }

  void recur_stretch(int head, int first, int tokens) const {
    const int key_heads = state.layout.key_heads;
    // Value heads are tiled over the key heads, not grouped by them.
    const int sources[] = {head % key_heads, key_heads + head % key_heads, 2 * key_heads + head};
    float inputs[kStretchTokens][3][kDeltaHeadSize];
    float outputs[kStretchTokens][kDeltaHeadSize];
    float decays[kStretchTokens];
    float betas[kStretchTokens];
    for (int t = 0; t < tokens; ++t) {
      for (int i = 0; i < 3; ++i) {
        std::copy_n(head_of(input.mixed, first + t, sources[i]).data(), kDeltaHeadSize,
                    inputs[t][i]);
      }
      decays[t] = reference::state_decay(row_of(input.alphas, first + t)[head],
                                         address<float>(weights.decay_rates)[head],
                                         address<float>(weights.decay_biases)[head]);
      betas[t] = reference::sigmoid(row_of(input.betas, first + t)[head]);
    }
    alignas(64) float spare[kStateBlockFloats];
    for (int strip = 0; strip < kStateStrips; ++strip) {
      const int column = strip * kStateStripColumns;
      kernels.delta_rule({.queries = inputs[0][0],
                          .keys = inputs[0][1],
                          .values = inputs[0][2] + column,
                          .input_stride = 3 * kDeltaHeadSize,
                          .decays = decays,
                          .betas = betas,
                          .outputs = outputs[0] + column,
                          .output_stride = kDeltaHeadSize,
                          .tokens = tokens,
                          .state = writable(block(head * kStateStrips + strip), spare),
                          .next_state = block(head * kStateStrips + strip + 1)});
    }
    for (int t = 0; t < tokens && output; ++t) write_output(head, first + t, outputs[t]);
  }

  void write_output(int head, int row, std::span<float> recalled) const {
    reference::rms_norm(recalled, address<float>(weights.norm.weights), weights.norm.epsilon,
                        recalled.data());
    float* gated = head_of(*output, row, head).data();
    std::copy_n(head_of(input.gates, row, head).data(), kDeltaHeadSize, gated);
    kernels.gate_with_silu(gated, recalled.data(), kDeltaHeadSize);
  }
};

}  // namespace

void DeltaNet::advance(const Batch& batch, const DeltaNetInput& input,
                       const DeltaNetWeights& weights, const StateLayer& state,
                       std::optional<Rows> output) {
  const int runs = static_cast<int>(batch.runs.size());
  const auto run_state = [&](int run) {
    return RunState{kernels_, batch, batch.runs[run], input, weights, state, output};
  };
  const int mixed_heads = state.layout.mixed_heads();
  pool_.for_each(runs * mixed_heads, [&](int task, int /*thread*/) {
    run_state(task / mixed_heads).convolve(task % mixed_heads);
  });
  const int heads = state.layout.value_heads;
  pool_.for_each(runs * heads,
                 [&](int task, int /*thread*/) { run_state(task / heads).recur(task % heads); });
}

}  // namespace ternd::cpu
