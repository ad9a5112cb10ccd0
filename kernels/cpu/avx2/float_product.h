#pragma once

#include "kernels/cpu/avx2/float_tile.h"
#include "kernels/cpu/kernel_set.h"

namespace ternd::cpu::avx2 {
namespace {

// Products with F32, F16 and BF16 weights. Activations are [chunk][token][kChunkColumns] floats.
template <WeightType kType>
struct FloatProduct {
  static constexpr int kChunkColumns = 256;  // of a panel stay in L1 while every token passes
  static constexpr int kColumnBytes = kPanelRows * weight_format(kType).block_bytes;
  static constexpr int kPrefetchBytes = 2048;

  struct Weights {
    const std::byte* columns;

    TERND_INLINE __m256 load(int /*strip*/, ptrdiff_t k, int half) const {
      const std::byte* bytes = columns + k * kColumnBytes + half * kColumnBytes / 2;
      if (half == 0) __builtin_prefetch(bytes + kPrefetchBytes);
      if constexpr (kType == WeightType::kF32) return _mm256_castsi256_ps(load_vector(bytes));
      if constexpr (kType == WeightType::kF16) return load_halves(bytes);
      const __m256i upper_halves = _mm256_cvtepu16_epi32(load_half_vector(bytes));
      return _mm256_castsi256_ps(_mm256_slli_epi32(upper_halves, 16));
    }
  };

  static int64_t activation_bytes(int columns) {
    return int64_t{sizeof(float)} * kChunkColumns * ((columns + kChunkColumns - 1) / kChunkColumns);
  }

  static void prepare(const float* input, int columns, int token, int tokens,
                      std::byte* activations) {
    float* chunk = reinterpret_cast<float*>(activations) + token * kChunkColumns;
    for (int k = 0; k < columns; k += kChunkColumns, chunk += tokens * kChunkColumns) {
      std::memcpy(chunk, input + k, sizeof(float) * smaller(kChunkColumns, columns - k));
    }
  }

  static void multiply(const std::byte* panel, int columns, const std::byte* activations,
                       int tokens, float* sums) {
    std::memset(sums, 0, sizeof(float) * kPanelRows * tokens);
    const auto* inputs = reinterpret_cast<const float*>(activations);
    for (int k = 0; k < columns; k += kChunkColumns) {
      const Weights weights{panel + ptrdiff_t{k} * kColumnBytes};
      const int depth = smaller(kChunkColumns, columns - k);
      for (int token = 0; token < tokens;) {
        const int tile = next_tile(tokens - token);
        multiply_strips({inputs, kChunkColumns, sums + token * kPanelRows, kPanelRows, depth}, tile,
                        weights, 1);
        inputs += tile * kChunkColumns;
        token += tile;
      }
    }
  }
};

}  // namespace
}  // namespace ternd::cpu::avx2
