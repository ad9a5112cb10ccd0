#pragma once

#include <string>

#include "engine/gguf/file.h"

namespace ternd {

struct RopeConfig {
  int dimensions = 0;          // the leading values of a head that are rotated
  bool pairs_adjacent = true;  // pairs are (2i, 2i + 1); otherwise (i, i + dimensions / 2)
  double base = 10000;
  double scaling_factor = 1;  // how many times the trained context is stretched
  bool yarn = false;          // otherwise scaling is linear
  int original_context = 0;
  double yarn_beta_fast = 32;
  double yarn_beta_slow = 1;
  double attention_factor = 1;
};

// A model's hyperparameters, checked against each other.
struct ModelConfig {
  std::string architecture;
  int layers = 0;
  int width = 0;
  int feed_forward = 0;
  int heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int vocabulary = 0;
  int context = 0;  // as trained
  float norm_epsilon = 0;
  bool has_head_norms = false;  // queries and keys are normalised head by head
  RopeConfig rope;

  int query_width() const { return heads * head_size; }
  int kv_width() const { return kv_heads * head_size; }
};

// Throws an Error for an unsupported architecture, or a key that is missing or out of range.
ModelConfig read_model_config(const gguf::File& file);

}  // namespace ternd
