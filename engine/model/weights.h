#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/model/tensor_loader.h"
#include "kernels/backend.h"

namespace ternd {

struct Linear {
  Matrix matrix;
  std::optional<Buffer> bias;

  Product into(Rows output) const { return {matrix, output, bias, false}; }
  Product added_to(Rows output) const { return {matrix, output, bias, true}; }
};

struct AttentionWeights {
  Linear query;
  Linear key;
  Linear value;
  std::optional<Linear> gate;  // of the result, through a sigmoid
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;
};

struct RecurrentWeights {
  Linear mixed;
  Linear gate;
  Linear alpha;
  Linear beta;
  DeltaNetWeights delta_net;
};

struct FeedForwardWeights {
  Matrix gate;
  Matrix up;
  Linear down;
};

struct MixtureWeights {
  Linear router;
  Experts experts;
  std::optional<Linear> shared_gate;  // scales the layer's dense network, through a sigmoid
  std::optional<Norm> cpu_norm;       // the layer's own, where only the experts are on the CPU
};

struct LayerWeights {
  Norm mixer_norm;
  std::variant<AttentionWeights, RecurrentWeights> mixer;
  Linear mixer_output;
  Norm feed_forward_norm;
  std::optional<FeedForwardWeights> dense;  // beside a mixture, its shared expert
  std::optional<MixtureWeights> mixture;
};

struct Weights {
  Matrix embedding;
  std::vector<float> rope_frequencies;
  std::vector<LayerWeights> layers;
  Norm output_norm;
  Linear head;  // the embedding itself, if the file has no other

  // Of the matrices that one token is multiplied by.
  int64_t step_bytes() const;
};

// What turns a token and the trunk's hidden vector into the input of an MTP block.
struct MtpInputWeights {
  Norm trunk_norm;  // makes that vector from the trunk's residual
  Norm embedding_norm;
  Norm hidden_norm;
  Linear projection;
};

struct MtpWeights {
  MtpInputWeights input;
  Weights block;
};

Weights load_weights(const ModelConfig& config, TensorLoader& tensors);

// The head borrows what it lacks from the trunk, and a borrowed matrix keeps its basis.
MtpWeights load_mtp_weights(const ModelConfig& block, const std::string& prefix,
                            const Weights& trunk, TensorLoader& tensors);

}  // namespace ternd
