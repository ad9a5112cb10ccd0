#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/types.h"

namespace ternd {

// The Gumbel noise of one draw. It has no state, so tokens may be visited in any order or skipped,
// and whoever knows the seed and the position gets the same noise.
class SamplingNoise {
 public:
  constexpr SamplingNoise(uint64_t seed, Position position)
      : key_(split_mix(split_mix(seed, 0), position)) {}

  // Uniform bits. The lower they are, the larger the noise.
  constexpr uint32_t bits(Token token) const { return split_mix(key_, token) >> 32; }

  double operator()(Token token) const {
    const double uniform = (bits(token) + 0.5) * 0x1p-32;
    return -std::log(-std::log1p(-uniform));
  }

  // A coin for the whole draw, which is independent of every token's noise.
  constexpr bool happens(double probability) const { return bits(-1) < probability * 0x1p32; }

  // A token whose noise is `noise` or more has bits below this, since -log(1 - u) >= u.
  static double bits_bound(double noise) { return std::exp(-noise) * 0x1p32; }

 private:
  // Output `index` of the SplitMix64 generator.
  static constexpr uint64_t split_mix(uint64_t state, uint64_t index) {
    uint64_t z = state + (index + 1) * 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  uint64_t key_;
};

}  // namespace ternd
