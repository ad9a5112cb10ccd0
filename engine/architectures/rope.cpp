#include "engine/architectures/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ternd {
namespace {

// YaRN leaves alone the pairs that turn many times within the original context, stretches those
// that turn less than once, and blends in between. This is the share that is stretched.
double stretched_share(const RopeConfig& rope, int pair) {
  if (!rope.yarn) return 1;
  const auto pair_with_turns = [&](double turns) {
    return rope.dimensions * std::log(rope.original_context / (2 * std::numbers::pi * turns)) /
           (2 * std::log(rope.base));
  };
  const double fast = pair_with_turns(rope.yarn_beta_fast);
  const double slow = pair_with_turns(rope.yarn_beta_slow);
  const double first = std::max(0.0, rope.yarn_rounds_ends ? std::floor(fast) : fast);
  const double last =
      std::min(rope.dimensions - 1.0, rope.yarn_rounds_ends ? std::ceil(slow) : slow);
  return std::clamp((pair - first) / std::max(last - first, 0.001), 0.0, 1.0);
}

}  // namespace

std::vector<float> rope_frequencies(const RopeConfig& rope, std::span<const float> divisors) {
  std::vector<float> frequencies;
  for (int pair = 0; pair < rope.dimensions / 2; ++pair) {
    double frequency = std::pow(rope.base, -2.0 * pair / rope.dimensions);
    if (!divisors.empty()) frequency /= divisors[pair];
    const double share = stretched_share(rope, pair);
    frequencies.push_back(
        static_cast<float>(frequency * (1 - share + share / rope.scaling_factor)));
  }
  return frequencies;
}

std::vector<float> rope_axes(const RopeConfig& rope) {
  std::vector<float> axes(rope.dimensions / 2);
  for (int pair = 0; pair < std::ssize(axes); ++pair) {
    const int axis = pair % 3;
    if (axis > 0 && pair / 3 < rope.grid_pairs[axis - 1]) axes[pair] = static_cast<float>(axis);
  }
  return axes;
}

float rope_magnitude(const RopeConfig& rope) {
  const double yarn =
      rope.yarn && rope.scaling_factor > 1 ? 1 + 0.1 * std::log(rope.scaling_factor) : 1;
  return static_cast<float>(rope.attention_factor * yarn);
}

}  // namespace ternd
