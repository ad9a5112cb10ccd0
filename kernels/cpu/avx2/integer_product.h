#pragma once

#include <type_traits>

#include "kernels/cpu/avx2/integer_operands.h"
#include "kernels/cpu/kernel_set.h"

namespace ternd::cpu::avx2 {
namespace {

// One token's activations for one chunk. A product's activations are [chunk][token].
template <WeightType kType>
struct ActivationChunk {
  ActivationBlock<kType> blocks[IntegerFormat<kType>::kChunkBlocks];
};

// One block of 16 rows times kTokens tokens, with the arithmetic of reference::quantized_dot. Four
// tokens keep 8 sums in registers, and make 6 loads for every 8 multiplications.
//
// On the way it prefetches kAheadBytes, a little with each step: a burst would fill the miss
// buffers and stall the multiplications.
template <WeightType kType, int kTokens, typename Codes, int kAheadBytes>
struct IntegerTile {
  using Format = IntegerFormat<kType>;
  using Sums = __m256i[kTokens][2];
  static constexpr WeightFormat kFormat = Format::kFormat;

  const BlockFactors<kType>& factors;
  const Codes& codes;
  const ActivationChunk<kType>* tokens;
  int block;  // within the chunk
  const std::byte* ahead;

  TERND_INLINE void add_to(float* sums) const {
    Sums dots = {};
    TERND_NO_UNROLL
    for (ptrdiff_t step = 0; step < Format::kSteps; step += kRunSteps) {
      TERND_UNROLL
      for (int first = 0; first < Format::kStepOperands; first += Format::kRunOperands)
        add_run(step, first, dots);
    }
    TERND_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i) {
      const int token = i / 2;
      const int half = i % 2;
      __m256 dot = _mm256_mul_ps(factors.scales[half], _mm256_cvtepi32_ps(dots[token][half]));
      if constexpr (kFormat.has_min) {
        dot = _mm256_fmadd_ps(factors.mins[half], _mm256_cvtepi32_ps(min_sum(token, half)), dot);
      }
      float* sum = sums + i * kLanes;
      _mm256_store_ps(
          sum, _mm256_fmadd_ps(dot, _mm256_set1_ps(input(token).scale), _mm256_load_ps(sum)));
    }
  }

 private:
  // A run is some whole steps, or a part of one.
  static constexpr int kRunSteps =
      (Format::kRunOperands + Format::kStepOperands - 1) / Format::kStepOperands;
  static constexpr int kRunStepOperands = Format::kRunOperands / kRunSteps;
  static constexpr int kSubBlockPairs = Format::kSubBlocks / 2;
  static constexpr int kStepAheadBytes = (kAheadBytes + Format::kSteps - 1) / Format::kSteps;

  TERND_INLINE const ActivationBlock<kType>& input(int token) const {
    return tokens[token].blocks[block];
  }

  static TERND_INLINE void multiply_add(__m256i& sum, __m256i weights, __m256i inputs) {
    sum = Format::kWide ? _mm256_add_epi32(sum, _mm256_madd_epi16(weights, inputs))
                        : _mm256_add_epi16(sum, _mm256_maddubs_epi16(weights, inputs));
    TERND_PIN(sum);
  }

  TERND_INLINE __m256i widen(__m256i run, ptrdiff_t sub_block, int half) const {
    if constexpr (Format::kHasFactors) {
      const __m256i factor = factors.sub_scales[sub_block][half];
      return Format::kWide ? _mm256_mullo_epi32(run, factor) : _mm256_madd_epi16(run, factor);
    }
    return Format::kWide ? run : _mm256_madd_epi16(run, _mm256_set1_epi16(1));
  }

  // The run starts at operand `first` of `step`.
  TERND_INLINE void add_run(ptrdiff_t step, int first, Sums& dots) const {
    const ptrdiff_t sub_block =
        step * (Format::kSubBlocks / Format::kSteps) + first / Format::kSubBlockOperands;
    const ptrdiff_t run = step * (Format::kSums / Format::kSteps) + first / Format::kRunOperands;
    Sums runs;
    TERND_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      runs[token][0] = runs[token][1] =
          kFormat.has_min ? _mm256_setzero_si256() : broadcast_word(&input(token).sums[run]);
    }
    TERND_NO_UNROLL
    for (int i = 0; i < kRunSteps; ++i) add_operands(step + i, first, runs);
    TERND_UNROLL
    for (int i = 0; i < 2 * kTokens; ++i) {
      __m256i& dot = dots[i / 2][i % 2];
      dot = _mm256_add_epi32(dot, widen(runs[i / 2][i % 2], sub_block, i % 2));
      TERND_PIN(dot);
    }
  }

  TERND_INLINE void add_operands(ptrdiff_t step, int first, Sums& runs) const {
    constexpr int kLocality = std::is_same_v<Codes, PackedCodes<kType>> ? 2 : 3;
    if (first == 0) prefetch<kLocality>(ahead + step * kStepAheadBytes, kStepAheadBytes);
    TERND_UNROLL
    for (int i = 0; i < kRunStepOperands; ++i) {
      const __m256i low = codes.operand(step, first + i, 0);
      const __m256i high = codes.operand(step, first + i, 1);
      TERND_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const __m256i inputs =
            broadcast_word(input(token).operands + step * Format::kStepOperands + first + i);
        multiply_add(runs[token][0], low, inputs);
        multiply_add(runs[token][1], high, inputs);
      }
    }
  }

  TERND_INLINE __m256i min_sum(int token, int half) const {
    if constexpr (!Format::kHasFactors) return broadcast_word(input(token).sums);
    __m256i sum = _mm256_setzero_si256();
    TERND_UNROLL
    for (int pair = 0; pair < kSubBlockPairs; ++pair) {
      const __m256i inputs = broadcast_word(&input(token).sums[pair]);
      sum = _mm256_add_epi32(sum, _mm256_madd_epi16(factors.sub_mins[pair][half], inputs));
    }
    return sum;
  }
};

// Products with quantized weights. Up to two tiles of tokens unpack the weights as they stream
// past. More tokens share each chunk, unpacked once into L1.
template <WeightType kType>
struct IntegerProduct {
  using Format = IntegerFormat<kType>;
  using Chunk = ActivationChunk<kType>;
  struct Unpacked {
    BlockFactors<kType> factors;
    UnpackedCodes<kType> codes;
  };
  static constexpr int kBlockWeights = Format::kFormat.block_weights;
  static constexpr int kChunkBlocks = Format::kChunkBlocks;
  static constexpr int kChunkBytes = kChunkBlocks * Format::kBytes;
  static constexpr int kTileTokens = 4;

  static int64_t activation_bytes(int columns) {
    return int64_t{sizeof(Chunk)} * ((columns + kChunkColumns - 1) / kChunkColumns);
  }

  static void prepare(const float* input, int columns, int token, int tokens,
                      std::byte* activations) {
    Chunk* chunks = reinterpret_cast<Chunk*>(activations) + token;
    for (int b = 0; b < columns / kBlockWeights; ++b) {
      chunks[b / kChunkBlocks * tokens].blocks[b % kChunkBlocks].quantize(input +
                                                                          b * kBlockWeights);
    }
  }

  static void multiply(const std::byte* panel, int columns, const std::byte* activations,
                       int tokens, float* sums) {
    std::memset(sums, 0, sizeof(float) * kPanelRows * tokens);
    const auto* chunks = reinterpret_cast<const Chunk*>(activations);
    const int blocks = columns / kBlockWeights;
    if (tokens <= kTileTokens) return multiply_packed(panel, blocks, chunks, tokens, sums);
    for (int first = 0; first < blocks; first += kChunkBlocks) {
      const int count = smaller(kChunkBlocks, blocks - first);
      if (tokens <= 2 * kTileTokens) {
        multiply_in_two_tiles(panel, count, chunks, tokens, sums);
      } else {
        multiply_chunk(panel, count, chunks, tokens, sums);
      }
      panel += kChunkBytes;
      chunks += tokens;
    }
  }

 private:
  template <int kTokens = kTileTokens>
  __attribute__((noinline)) static void multiply_packed(const std::byte* panel, int blocks,
                                                        const Chunk* chunks, int tokens,
                                                        float* __restrict sums) {
    if constexpr (kTokens > 1) {
      if (tokens < kTokens)
        return multiply_packed<kTokens - 1>(panel, blocks, chunks, tokens, sums);
    }
    for (int first = 0; first < blocks; first += kChunkBlocks, chunks += kTokens) {
      const int count = smaller(kChunkBlocks, blocks - first);
      TERND_NO_UNROLL
      for (int b = 0; b < count; ++b, panel += Format::kBytes) {
        BlockFactors<kType> factors;
        factors.unpack(panel);
        // One token reads plain bytes so fast that the processor's prefetcher does better alone.
        constexpr int kAheadBytes =
            kTokens == 1 && Format::kFormat.code_bits == 8 ? 0 : Format::kBytes;
        using Tile = IntegerTile<kType, kTokens, PackedCodes<kType>, kAheadBytes>;
        Tile{factors, {panel}, chunks, b, panel + kPrefetchDistance}.add_to(sums);
      }
    }
  }

  // The tiles are of even size and each prefetches half of a later chunk, so memory is never idle.
  static void multiply_in_two_tiles(const std::byte* packed, int blocks, const Chunk* chunks,
                                    int tokens, float* sums) {
    const int half = tokens / 2;
    const std::byte* ahead = packed + kPrefetchDistance;
    multiply_packed_chunk(packed, blocks, chunks, half, sums, ahead);
    multiply_packed_chunk(packed, blocks, chunks + half, tokens - half, sums + half * kPanelRows,
                          ahead + kChunkBytes / 2);
  }

  template <int kTokens = kTileTokens>
  __attribute__((noinline)) static void multiply_packed_chunk(const std::byte* packed, int blocks,
                                                              const Chunk* chunks, int tokens,
                                                              float* __restrict sums,
                                                              const std::byte* ahead) {
    if constexpr (kTokens > 2) {
      if (tokens < kTokens)
        return multiply_packed_chunk<kTokens - 1>(packed, blocks, chunks, tokens, sums, ahead);
    }
    constexpr int kAheadBytes = Format::kBytes / 2;
    TERND_NO_UNROLL
    for (int b = 0; b < blocks; ++b, packed += Format::kBytes) {
      BlockFactors<kType> factors;
      factors.unpack(packed);
      using Tile = IntegerTile<kType, kTokens, PackedCodes<kType>, kAheadBytes>;
      Tile{factors, {packed}, chunks, b, ahead + b * kAheadBytes}.add_to(sums);
    }
  }

  // The first two tiles each prefetch half of the next chunk's weights. The others prefetch the
  // activations of a later tile, which outgrow L2 in a long prompt.
  static void multiply_chunk(const std::byte* packed, int blocks, const Chunk* chunks, int tokens,
                             float* sums) {
    Unpacked weights[kChunkBlocks];
    TERND_NO_UNROLL
    for (int b = 0; b < blocks; ++b) {
      weights[b].factors.unpack(packed + b * Format::kBytes);
      weights[b].codes.unpack({packed + b * Format::kBytes});
    }
    const int tiles = (tokens + kTileTokens - 1) / kTileTokens;
    const int short_tiles = tiles * kTileTokens - tokens;  // these have one token fewer
    for (int tile = 0, token = 0; tile < tiles; ++tile) {
      const int size = tile < short_tiles ? kTileTokens - 1 : kTileTokens;
      const std::byte* ahead =
          tile < 2 ? packed + kChunkBytes + tile * kChunkBytes / 2
                   : reinterpret_cast<const std::byte*>(chunks + token + 2 * kTileTokens);
      multiply_unpacked(weights, blocks, chunks + token, size, sums + token * kPanelRows, ahead);
      token += size;
    }
  }

  template <int kTokens = kTileTokens>
  __attribute__((noinline)) static void multiply_unpacked(const Unpacked* weights, int blocks,
                                                          const Chunk* chunks, int tokens,
                                                          float* sums, const std::byte* ahead) {
    if constexpr (kTokens == kTileTokens) {
      if (tokens < kTokens)
        return multiply_unpacked<kTokens - 1>(weights, blocks, chunks, tokens, sums, ahead);
    }
    constexpr int kAheadBytes = Format::kBytes / 2;
    if constexpr (kChunkBlocks == 1) blocks = 1;
    TERND_NO_UNROLL
    for (int b = 0; b < blocks; ++b) {
      using Tile = IntegerTile<kType, kTokens, UnpackedCodes<kType>, kAheadBytes>;
      Tile{weights[b].factors, weights[b].codes, chunks, b, ahead + b * kAheadBytes}.add_to(sums);
    }
  }
};

}  // namespace
}  // namespace ternd::cpu::avx2
