#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "engine/model/model_config.h"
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
  Norm norm;
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  std::optional<Norm> query_norm;
  std::optional<Norm> key_norm;
};

struct FeedForwardWeights {
  Norm norm;
  Matrix gate;
  Matrix up;
  Linear down;
};

struct LayerWeights {
  AttentionWeights attention;
  FeedForwardWeights feed_forward;
};

struct Weights {
  Matrix embedding;
  Buffer rope_frequencies;
  std::vector<LayerWeights> layers;
  Norm output_norm;
  Linear head;  // the embedding itself, if the file has no other

  // Of the matrices that a step multiplies.
  int64_t step_bytes() const;
};

Weights load_weights(const ModelConfig& config, TensorLoader& tensors);

}  // namespace ternd
