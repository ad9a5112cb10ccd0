#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/model/device_pages.h"
#include "engine/model/ram_experts.h"
#include "engine/model/step_observer.h"
#include "engine/model/weights.h"
#include "kernels/backend.h"

namespace ternd {

// The forward pass of every architecture, for the layers that are on one device. A layer mixes
// tokens by attention or by recurrence, and then applies a dense network, a mixture of experts or
// both.
class Transformer {
 public:
  struct Site {
    Backend& backend;
    DevicePages pool;
    std::vector<KvLayer> caches;  // one for each attention layer
    int step_tokens = 0;
    int verified_rows = 0;
    // For the experts that are on another device. Without it they are left out, as in a rehearsal.
    RamExperts* ram_experts = nullptr;
  };

  // Tentative rows in one step. Each takes a record in every recurrent layer.
  static int most_verified_rows(const ModelConfig& config, int step_tokens);

  static int64_t scratch_bytes(const ModelConfig& config, int step_tokens, int verified_rows);

  // Sees an attention layer's heads before they are stored, and may change the cache's constants.
  using Observer =
      std::function<void(const AttentionInput& heads, KvLayer& cache, Backend& device)>;

  Transformer(const ModelConfig& config, Weights weights, Site site);

  // Begins a step. Gives the rows of the first layer's input, for `embed` or the caller to fill.
  Rows begin(const Batch& batch);
  void embed(Rows residual) { backend_.embed(weights_.embedding, residual); }

  // For layers that others follow: advances the state of the batch's sequences, and every row of
  // the residual.
  void run_early_layers(const Batch& batch);

  // The same for a model's last layers. Gives the residual of the batch's output rows.
  Rows run_layers(const Batch& batch, ResidualReader* reader);

  // Draws one sample from each of those rows.
  void sample(Rows residual, std::span<const SampleRequest> samples,
              std::span<SampledToken> results);

  // Advances recurrent states over the last step's tentative rows, which are the rows of
  // `accepted`. Its runs leave out those that were rejected.
  void replay(const Batch& accepted);

  // For the following passes; an empty one ends it.
  void observe(Observer observer) { observer_ = std::move(observer); }

 private:
  // Rows of logits that exist at a time.
  static constexpr int kLogitRows = 32;

  // Each has room for the largest step.
  struct Activations {
    Rows residual, angles;
    Rows queries, keys, values, attention_gates, attended;
    Rows mixed, recurrent_gates, alphas, betas, recalled;
    Rows hidden, router_logits, shared_gates;
    Rows output_residual, output_result, logits;
    std::vector<DeltaNetRecord> records;  // one for each recurrent layer
  };

  // The parts of the pool that the next layer of each kind uses.
  struct Cursor {
    KvLayer* cache;
    StateLayer state;
    const DeltaNetRecord* record;
  };

  template <typename Allocate>
  static Activations lay_out(const ModelConfig& config, int step_tokens, int verified_rows,
                             const Allocate& allocate);

  Rows residual_of(const Batch& batch) const;
  Cursor run_whole_layers(const Batch& batch, int count, ResidualReader* reader);
  Rows mix(const LayerWeights& layer, Rows residual, Cursor& cursor, bool needs_result);
  Rows attend(const AttentionWeights& weights, const ProductInput& input, KvLayer& cache,
              bool needs_result);
  Rows recur(const RecurrentWeights& weights, const ProductInput& input, const Cursor& cursor);
  void finish_layer(const LayerWeights& layer, Rows mixer_result, Rows residual);
  void add_experts(const MixtureWeights& mixture, const ProductInput& input, Rows logits);

  RopeConfig rope_;
  Weights weights_;
  std::vector<KvLayer> caches_;
  StateLayer first_state_;
  Backend& backend_;
  RamExperts* ram_experts_;
  Buffer rope_frequencies_;
  Activations scratch_;
  Observer observer_;
};

}  // namespace ternd
