#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/commands/convert/json.h"
#include "engine/gguf/metadata.h"

namespace ternd::convert {

struct Architecture {
  std::string_view name;        // both config.json's `model_type` and GGUF's
  bool pairs_adjacent = false;  // GGUF rotates rows (2i, 2i + 1) of a head, not (i, i + half)
  bool has_qkv_biases = false;
  bool has_head_norms = false;
  int default_head_size = 0;  // 0: the width over the heads
};

// What config.json says of a model's tensors.
struct ModelShape {
  Architecture architecture;
  int64_t layers = 0;
  int64_t width = 0;
  int64_t feed_forward = 0;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  int64_t vocabulary = 0;
  bool tied_head = false;
  std::vector<float> rope_divisors;  // Llama 3's, one for each frequency; or none
};

// Reads config.json, and sets the architecture's keys. Throws an Error for any setting that would
// make the converted model compute something else than the original.
ModelShape convert_config(const Json& config, gguf::Metadata& metadata);

}  // namespace ternd::convert
