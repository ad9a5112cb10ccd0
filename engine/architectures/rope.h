#pragma once

#include <span>
#include <vector>

namespace ternd {

// Rotary position embedding (RoPE), which turns pairs of a head's values by the token's position.
struct RopeConfig {
  int dimensions = 0;           // the leading values of a head that are rotated
  bool pairs_adjacent = false;  // pairs are (2i, 2i + 1); otherwise (i, i + dimensions / 2)
  double base = 10000;
  double scaling_factor = 1;  // how many times the trained context is stretched
  bool yarn = false;          // otherwise scaling is linear
  int original_context = 0;
  double yarn_beta_fast = 32;
  double yarn_beta_slow = 1;
  double attention_factor = 1;
};

// How far each pair turns per position, in radians. `divisors` are Llama 3's factors, or empty.
std::vector<float> rope_frequencies(const RopeConfig& rope, std::span<const float> divisors);

// What the rotation multiplies queries and keys by.
float rope_magnitude(const RopeConfig& rope);

}  // namespace ternd
