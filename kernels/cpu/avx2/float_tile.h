#pragma once

#include "kernels/cpu/avx2/vector.h"

// The one floating-point product, for float weights and for both halves of attention:
//
//   sums[row][16 * strip + lane] += inputs[row][k] * source(strip, k)[lane],  k ascending
//
// A lane owns its sum, so the result does not depend on the shape of the tile that computes it.
// A Source has `load(strip, k, half)`, which gives 8 of a strip's 16 values at depth k.
namespace ternd::cpu::avx2 {
namespace {

inline constexpr int kStripValues = 2 * kLanes;

// Six rows of one strip fill 12 of the 16 registers.
inline constexpr int kMaxTileRows = 6;

struct FloatOperands {
  const float* inputs;
  int input_stride;
  float* sums;
  int sum_stride;
  int depth;
};

template <int kRows, int kStrips, typename Source>
TERND_INLINE void multiply_tile(const FloatOperands& operands, const Source& source, int strip) {
  constexpr int kVectors = 2 * kStrips;
  float* const first_sum = operands.sums + strip * kStripValues;
  const ptrdiff_t sum_stride = operands.sum_stride;
  __m256 sums[kRows][kVectors];
  TERND_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int vector = i % kVectors;
    sums[row][vector] = _mm256_loadu_ps(first_sum + row * sum_stride + vector * kLanes);
  }
  const float* const inputs = operands.inputs;
  const ptrdiff_t input_stride = operands.input_stride;
  const ptrdiff_t depth = operands.depth;
  for (ptrdiff_t k = 0; k < depth; ++k) {
    TERND_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      const __m256 low = source.load(strip + s, k, 0);
      const __m256 high = source.load(strip + s, k, 1);
      TERND_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const __m256 input = _mm256_set1_ps(inputs[row * input_stride + k]);
        sums[row][2 * s] = _mm256_fmadd_ps(low, input, sums[row][2 * s]);
        sums[row][2 * s + 1] = _mm256_fmadd_ps(high, input, sums[row][2 * s + 1]);
      }
    }
  }
  TERND_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int vector = i % kVectors;
    _mm256_storeu_ps(first_sum + row * sum_stride + vector * kLanes, sums[row][vector]);
  }
}

// For 1 to kMaxTileRows rows. Few rows take several strips at once, to hide the FMA's latency.
template <typename Source, int kRows = kMaxTileRows>
void multiply_strips(const FloatOperands& operands, int rows, const Source source, int strips) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_strips<Source, kRows - 1>(operands, rows, source, strips);
  }
  constexpr int kStrips = kRows <= 2 ? 4 / kRows : 1;
  int strip = 0;
  if constexpr (kStrips > 1) {
    for (; strip + kStrips <= strips; strip += kStrips) {
      multiply_tile<kRows, kStrips>(operands, source, strip);
    }
  }
  for (; strip < strips; ++strip) multiply_tile<kRows, 1>(operands, source, strip);
}

// The size of the next tile when `left` rows remain: 7 are 4 + 3, not 6 + 1.
TERND_INLINE int next_tile(int left) {
  if (left >= 2 * kMaxTileRows) return kMaxTileRows;
  return left <= kMaxTileRows ? left : (left + 1) / 2;
}

}  // namespace
}  // namespace ternd::cpu::avx2
