#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/model/device_layout.h"
#include "engine/model/stage_transfer.h"
#include "engine/model/state_plan.h"
#include "engine/model/step_observer.h"
#include "engine/model/weights.h"
#include "kernels/backend.h"

namespace ternd {

// The forward pass of every architecture, for the layers of one stage. A layer mixes tokens by
// attention or by recurrence, and then applies a dense network, a mixture of experts or both.
class Transformer {
 public:
  static constexpr int kLogitRows = 32;  // rows of logits that exist at a time

  // Where the layers run, and how large their steps may be.
  struct Site {
    Backend& backend;
    Stage stage;
    DevicePages pool;
    std::span<const StatePart> state;  // indexed as the model's layers are
    int step_tokens = 0;
    int verified_rows = 0;
    int context = 0;  // tokens in the longest sequence; only a turbo cache needs it
    Backend* expert_backend = nullptr;  // has the stage's remote experts; if null, they are skipped
  };

  // The most rows that one step may take back. A recurrent layer has to record each one's inputs.
  static int most_verified_rows(const ModelSpec& model, int step_tokens);

  static int64_t scratch_bytes(const ModelSpec& model, const Stage& stage, int step_tokens,
                               int verified_rows);
  static int64_t remote_expert_scratch_bytes(const ModelSpec& model, int step_tokens);

  Transformer(const ModelSpec& model, const Weights& weights, const Site& site);

  // Begins a step, or a chunk of one that follows so many of its rows and of its tentative rows.
  // Returns the rows of the first layer's input, for `embed` or the caller to fill.
  Rows begin(const Batch& batch, int rows_before = 0, int tentative_before = 0);
  void embed(Rows residual);

  // What each layer gets from the token itself, side by side; in most models these have no width.
  // The first stage makes them from the first layer's input, and the caller carries them onward.
  Rows layer_inputs(const Batch& batch) const;
  void make_layer_inputs(Rows residual);

  const Stage& stage() const { return stage_; }

  // Runs the model's layers [first, end), which are the stage's, for every row.
  void run_whole_layers(const Batch& batch, int first, int end, ResidualReader* reader);

  // Runs a stage that another follows. It advances the sequences' state and every residual row.
  void run_early_layers(const Batch& batch, ResidualReader* reader) {
    run_whole_layers(batch, stage_.first_layer, stage_.end_layer(), reader);
  }

  // Runs a model's last stage, and returns the residual of the batch's output rows.
  Rows run_layers(const Batch& batch, ResidualReader* reader);

  // Draws one sample from each of those rows.
  void sample(Rows residual, std::span<const SampleRequest> samples,
              std::span<SampledToken> results);

  // In place of `sample`, for a model that is pooled: the rows' embeddings, or a ranker's scores.
  Rows pool(Rows residual);

  // Advances recurrent states over the last step's tentative rows, which are the rows of
  // `accepted`. Its runs leave out the rows that were rejected.
  void replay(const Batch& accepted);

  // The hook sees each attention layer's heads before they are stored, and may change the cache's
  // constants. It applies to the following steps, until an empty one replaces it.
  using HeadsHook =
      std::function<void(const AttentionInput& heads, KvLayer& cache, Backend& device)>;
  void set_heads_hook(HeadsHook hook) { heads_hook_ = std::move(hook); }

  // If set, it fills the logits in place of the output head's product. `first` is the place of the
  // input's first row among the rows that are sampled.
  using LogitsHook = std::function<void(const ProductInput& input, int first, Rows logits)>;
  void set_logits_hook(LogitsHook hook) { logits_hook_ = std::move(hook); }

 private:
  // Each buffer has room for the largest step in the widest layer.
  struct Activations {
    Rows residual, angles, window_angles;
    Rows queries, keys, values, attention_gates, attended;
    Rows mixed, recurrent_gates, alphas, betas, recalled;
    Rows hidden, router_logits, shared_gates;
    Rows update, expert_sums;  // what is normalised before it is added
    Rows layer_inputs, spare_layer_inputs, layer_input_gates;
    Rows output_residual, output_result, logits;
    std::vector<DeltaNetRecord> records;  // one for each layer; only recurrent layers' have room
    std::vector<Rows> spills;             // likewise, for the layers whose caches others read
  };

  struct Rope {
    RopeConfig config;
    RopeFrequencies frequencies;
    Rows angles;
    std::optional<KeyBias> bias_angles;  // for a turbo cache
  };

  struct Layer {
    int index = 0;  // in the model
    LayerSpec spec;
    WeightsByRole weights;
    int rope = 0;  // this and the next are for attention
    KvLayer cache;
    StateLayer state;  // for DeltaNet
    DeltaNetRecord record;
  };

  template <typename Allocate>
  static Activations lay_out(const ModelSpec& model, const Stage& stage, int step_tokens,
                             int verified_rows, const Allocate& allocate);

  Rows residual_of(const Batch& batch) const;
  void add_rope(const RopeConfig& config, std::span<const float> frequencies, Rows angles);
  void set_up_attention(Layer& layer, const Weights& weights, const Site& site);
  Rows mix(Layer& layer, Rows residual, bool needs_result);
  Rows attend(Layer& layer, const ProductInput& input, bool needs_result);
  Rows recur(const Layer& layer, const ProductInput& input);

  // These are in transformer_layer_end.cpp.
  void finish_layer(const Layer& layer, Rows mixer_result, Rows residual, Rows layer_inputs);
  void add_feed_forward(const Layer& layer, Rows residual);
  void compute_feed_forward(const Layer& layer, Rows residual, Rows output);
  void add_experts(const Layer& layer, const ProductInput& input, Rows logits, Rows output);

  float embedding_scale_;
  float logit_cap_;
  Stage stage_;
  WeightsByRole outer_;
  Backend& backend_;
  Backend* expert_backend_;
  Activations scratch_;
  std::vector<Rope> ropes_;  // the model's, and then any that the layers with windows have
  std::optional<Norm> value_norm_;
  Rows remote_residual_, remote_logits_, remote_sums_;  // on the experts' device
  StageTransfer transfer_;
  std::vector<Layer> layers_;
  int rows_before_ = 0;
  int tentative_before_ = 0;
  HeadsHook heads_hook_;
  LogitsHook logits_hook_;
};

}  // namespace ternd
