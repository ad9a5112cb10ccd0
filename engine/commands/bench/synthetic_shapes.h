#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"

namespace ternd::bench {

// The sizes of a real model.
struct Shape {
  std::string_view name;
  std::string_view architecture;
  int layers = 0;
  int width = 0;
  int feed_forward = 0;  // of each expert, if there are experts
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;
  int delta_key_heads = 0;
  int delta_value_heads = 0;
  int experts = 0;
  int experts_used = 0;
  bool is_rotated = false;

  bool is_hybrid() const { return delta_value_heads > 0; }
};

// Throws an Error that lists the choices.
const Shape& find_shape(std::string_view name);

enum class TensorRole {
  kWeights,      // a large matrix, which a file quantizes
  kSmallMatrix,  // a router or a gate, which stays in floating point
  kLayerNorm,    // of the residual stream, before a layer reads it
  kNorm,
  kBias,
  kDecayRates,
  kConvolution,
};

struct TensorShape {
  std::string name;
  TensorRole role = TensorRole::kWeights;
  std::vector<int64_t> sizes;  // the fastest dimension first
  int layer = -1;              // -1 outside the layers
};

std::vector<TensorShape> list_tensors(const Shape& shape);

// The architecture's keys and the rotation's, with no tokenizer.
gguf::Metadata describe(const Shape& shape);

}  // namespace ternd::bench
