#pragma once

#include <array>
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
  bool yarn_rounds_ends = true;  // of the range of pairs that it blends
  // How many pairs follow a picture's lines, and its columns. They take turns with the other pairs.
  std::array<int, 2> grid_pairs{};

  bool follows_grids() const { return grid_pairs[0] + grid_pairs[1] > 0; }
};

// How far each pair turns per position, in radians. `divisors` are Llama 3's factors, or empty.
std::vector<float> rope_frequencies(const RopeConfig& rope, std::span<const float> divisors);

// RopeFrequencies::axes: 1 for a pair that follows the lines of a picture, and 2 its columns.
std::vector<float> rope_axes(const RopeConfig& rope);

// What the rotation multiplies queries and keys by.
float rope_magnitude(const RopeConfig& rope);

}  // namespace ternd
