#pragma once

#include <string_view>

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
  int window = 0;  // of the sliding layers
  // In Gemma 4, the heads above are those of the sliding layers.
  int full_kv_heads = 0;
  int dense_feed_forward = 0;
};

// Throws an Error that lists the choices.
const Shape& find_shape(std::string_view name);

// The metadata of such a model: the architecture's keys and the rotation's, but no tokenizer.
gguf::Metadata describe(const Shape& shape);

}  // namespace ternd::bench
