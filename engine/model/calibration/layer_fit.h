#pragma once

#include <vector>

#include "kernels/backend.h"

namespace ternd {

// What one attention layer computed for a sequence: a row for each token, normalised but before
// RoPE.
struct LayerSample {
  int tokens = 0;
  int kv_heads = 0;
  int group = 0;  // query heads for each key head
  int head_size = 0;
  RopePairs pairs;
  std::vector<float> angles;  // as Backend::compute_angles gives them
  std::vector<float> queries;
  std::vector<float> keys;
  std::vector<float> values;
};

// The constants of a TurboLayer.
struct LayerFit {
  std::vector<float> key_means;
  std::vector<float> key_scales;
  std::vector<float> value_scales;
  int first_exact_pair = 0;
  int end_exact_pair = 0;
};

// Any constants give the same attention before rounding. These make the codec's noise in it small.
LayerFit fit_layer(const LayerSample& sample);

}  // namespace ternd
