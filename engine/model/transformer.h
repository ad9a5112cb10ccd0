#pragma once

#include <cstdint>
#include <span>

#include "engine/model/model_config.h"
#include "engine/model/weights.h"
#include "kernels/backend.h"

namespace ternd {

// The forward pass of `llama`, `qwen2` and `qwen3`, on any back end.
class Transformer {
 public:
  // Products on the CPU are at full speed well below this.
  static constexpr int kStepTokens = 256;

  static int64_t scratch_bytes(const ModelConfig& config);

  // `cache` is the first layer's part of the pool; the other layers' follow it in each page.
  Transformer(const ModelConfig& config, Weights weights, const KvLayer& cache, Backend& backend);

  // Caches the batch's keys and values, and draws one sample for each of its output rows.
  void forward(const Batch& batch, std::span<const SampleRequest> samples,
               std::span<SampledToken> results);

 private:
  // Rows of logits that exist at a time.
  static constexpr int kLogitRows = 32;

  // Each has room for the largest step.
  struct Activations {
    Rows residual, output_residual, angles, queries, keys, values, attended, hidden, logits;
  };

  template <typename Allocate>
  static Activations lay_out(const ModelConfig& config, const Allocate& allocate);

  void store_keys(const AttentionWeights& weights, const KvLayer& cache, Rows residual);
  void finish_layer(const LayerWeights& weights, Rows attended, Rows residual);
  void sample(Rows residual, std::span<const SampleRequest> samples,
              std::span<SampledToken> results);

  RopeConfig rope_;
  Weights weights_;
  KvLayer cache_;
  Backend& backend_;
  Activations scratch_;
};

}  // namespace ternd
