#pragma once

#include <optional>
#include <vector>

#include "engine/vision/patch_inputs.h"
#include "engine/vision/picture_format.h"
#include "kernels/backend.h"

namespace ternd {

// A matrix, whose inputs and outputs Gemma 4 may clamp.
struct TowerMatrix {
  Matrix matrix;
  std::optional<Buffer> bias;
  std::optional<ValueMap> input_clamp;
  std::optional<ValueMap> output_clamp;
};

// A LayerNorm if it has biases, and otherwise an RMS norm.
struct TowerNorm {
  Buffer weights;
  std::optional<Buffer> biases;
};

struct TowerLayer {
  TowerNorm attention_norm, feed_forward_norm;
  TowerMatrix query, key, value, attention_output, up, down;

  // Only Gemma 4 has the rest.
  std::optional<TowerMatrix> gate;
  std::optional<Norm> query_norm, key_norm, value_norm;  // of each head
  std::optional<Norm> attention_output_norm, feed_forward_output_norm;
};

struct TowerWeights {
  TowerMatrix patches;  // its columns are padded with zeros to a multiple of 16
  PositionTable positions;
  std::vector<TowerLayer> layers;
  std::optional<TowerNorm> output_norm;
  // Where a token's patches are pooled, their sum becomes sum * scales + offsets, and is normed.
  std::vector<float> pool_scales, pool_offsets, pool_norm;
  std::optional<TowerMatrix> merger;  // with a GELU, before the projection
  TowerMatrix projection;
};

// What the weights take on a device. It reads none of them, and throws an Error for a tensor that
// is missing, left over or misshapen.
int64_t measure_tower(const gguf::File& file, const PictureFormat& format);

// Throws as `measure_tower` does, and also for a value that is not finite.
TowerWeights load_tower(const gguf::File& file, const PictureFormat& format, Backend& backend);

}  // namespace ternd
