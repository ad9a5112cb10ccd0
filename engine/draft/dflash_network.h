#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/architectures/dflash.h"
#include "engine/model/state_plan.h"
#include "engine/model/weights.h"

namespace ternd {

// The two forward passes of a DFlash drafter. One turns the target's residual stream into every
// layer's keys and values. The other takes blocks of rows through the layers, which attend to
// those.
class DflashNetwork {
 public:
  // The most rows that it takes at a time.
  struct Sizes {
    int context_rows = 0;
    int block_rows = 0;  // summed over the blocks
  };

  static int64_t scratch_bytes(const DflashSpec& spec, const Sizes& sizes);

  // `spec` must outlive the network. `caches` has one for each layer, and `noise_embeddings` is
  // empty unless the drafter has noise levels.
  DflashNetwork(const DflashSpec& spec, const Weights& weights, std::vector<KvLayer> caches,
                std::span<const float> noise_embeddings, const Sizes& sizes, Backend& backend);

  // Where the rows of the spec's index'th tap belong.
  Rows tap(int index, int rows) const { return scratch_.taps[index].slice(0, rows); }

  // Each of these begins a step.
  void store_context(const Batch& batch);
  Rows run_blocks(const Batch& batch);  // returns the last residual of the batch's output rows

 private:
  struct Activations {
    std::vector<Rows> taps;
    Rows joined_taps, context;
    Rows angles, queries, keys, values;
    Rows residual, attended, hidden, outputs;
    Rows unconvolved, convolved, offsets;
  };

  // A sublayer's tensors, but for those that differ between attention and the feed-forward part.
  struct Sublayer {
    const Weight& norm;
    const Weight& taps;
    const Weight& tap_offsets;
    const Weight& output;
  };

  template <typename Allocate>
  static Activations lay_out(const DflashSpec& spec, const Sizes& sizes, const Allocate& allocate);

  int begin(const Batch& batch);
  AttentionInput heads_of(const WeightsByRole& weights, int rows, int query_width) const;
  void embed(const Batch& batch, Rows residual);
  void attend(int layer, Rows residual);
  void feed_forward(const WeightsByRole& weights, Rows residual);
  ProductInput enter(const Sublayer& sublayer, Rows residual);
  void leave(const Sublayer& sublayer, Rows result, Rows residual);
  void convolve(const Sublayer& sublayer, bool is_output, Rows output);

  const DflashSpec& spec_;
  AttentionSpec attention_;
  Weights weights_;
  std::vector<KvLayer> caches_;
  Backend& backend_;
  RopeFrequencies rope_;
  Rows noise_embeddings_;
  std::vector<int32_t> noise_rows_;
  Activations scratch_;
};

}  // namespace ternd
