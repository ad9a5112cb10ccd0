#pragma once

#include "kernels/cpu/vector/vector.h"

// The one floating-point product, for float weights and for both halves of attention:
//
//   sums[row][16 * strip + lane] += inputs[row][k] * source(strip, k)[lane],  k ascending
//
// A lane owns its sum, so the result does not depend on the shape of the tile that computes it.
// A Source has `read(strip, k, part)`, which gives one vector of a strip's 16 values at depth k.
namespace ternd::cpu::TERND_ISA {
namespace {

// Six rows take three quarters of the registers: with one strip, or with four that are a vector
// each.
inline constexpr int kMaxTileRows = 6;
inline constexpr int kTileStrips = kParts == 1 ? 4 : 1;

struct FloatOperands {
  const float* inputs;
  int input_stride;
  float* sums;
  int sum_stride;
  int depth;
};

template <int kRows, int kStrips, typename Source>
TERND_INLINE void multiply_tile(const FloatOperands& operands, const Source& source, int strip) {
  constexpr int kVectors = kParts * kStrips;
  float* const first_sum = operands.sums + strip * kStripValues;
  const ptrdiff_t sum_stride = operands.sum_stride;
  Floats sums[kRows][kVectors];
  TERND_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int vector = i % kVectors;
    sums[row][vector] = load(first_sum + row * sum_stride + vector * kLanes);
  }
  const float* const inputs = operands.inputs;
  const ptrdiff_t input_stride = operands.input_stride;
  const ptrdiff_t depth = operands.depth;
  for (ptrdiff_t k = 0; k < depth; ++k) {
    TERND_UNROLL
    for (int s = 0; s < kStrips; ++s) {
      Floats values[kParts];
      TERND_UNROLL
      for (int part = 0; part < kParts; ++part) values[part] = source.read(strip + s, k, part);
      TERND_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Floats input = splat(inputs[row * input_stride + k]);
        TERND_UNROLL
        for (int part = 0; part < kParts; ++part) {
          Floats& sum = sums[row][kParts * s + part];
          sum = add_product(sum, values[part], input);
        }
      }
    }
  }
  TERND_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int row = i / kVectors;
    const int vector = i % kVectors;
    store(first_sum + row * sum_stride + vector * kLanes, sums[row][vector]);
  }
}

// Plain floats: strips are `strip_stride` apart, and depths kDepthStride.
template <int kDepthStride>
struct FloatSource {
  const float* values;
  ptrdiff_t strip_stride;

  TERND_INLINE Floats read(int strip, ptrdiff_t k, int part) const {
    return load(values + strip * strip_stride + k * kDepthStride + part * kLanes);
  }
};

// For 1 to kMaxTileRows rows. Few rows take several strips at once, to hide the FMA's latency.
template <typename Source, int kRows = kMaxTileRows>
void multiply_strips(const FloatOperands& operands, int rows, const Source source, int strips) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return multiply_strips<Source, kRows - 1>(operands, rows, source, strips);
  }
  constexpr int kStrips = kRows <= 2 && kTileStrips == 1 ? 4 / kRows : kTileStrips;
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
}  // namespace ternd::cpu::TERND_ISA
