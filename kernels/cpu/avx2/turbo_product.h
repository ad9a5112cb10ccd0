#pragma once

#include "kernels/cpu/avx2/vector.h"
#include "kernels/reference/turbo_codec.h"
#include "kernels/turbo_format.h"

// The byte product of both halves of turbo attention, over blocks of 16 lanes by 16 depths:
//
//   sums[row][lane] = sum of inputs[row][depth] * (level(lane, depth) + kLevelOffset)
//
// The codes are unpacked in registers, once for all the rows.
namespace ternd::cpu::avx2 {
namespace {

// Two sums a row leave half of the registers for unpacking.
inline constexpr int kMaxTurboRows = 4;

// vpmaddubsw wants one side unsigned. 8-bit levels would saturate it, so they lend their signs to
// the inputs instead.
template <int kBits>
inline constexpr int kLevelOffset = kBits == turbo::kPreciseBits ? 0 : turbo::kLargestLevel + 1;

// For vpshufb: entry i is the level of the code that starts at bit `shift` of i.
template <int kBits>
struct LevelTable {
  constexpr explicit LevelTable(int shift) {
    const int8_t* levels = kBits == 2   ? turbo::kLevels2
                           : kBits == 3 ? turbo::kLevels3
                                        : turbo::kLevels4;
    for (int i = 0; i < turbo::kVectorBytes; ++i) {
      entries[i] = levels[i % 16 >> shift & ((1 << kBits) - 1)] + kLevelOffset<kBits>;
    }
  }

  uint8_t entries[turbo::kVectorBytes] = {};
};

template <int kBits, int kShift>
inline constexpr LevelTable<kBits> kLevelTable(kShift);

// The levels of four depths, for lanes 0 to 7 and 8 to 15.
template <int kBits, int kQuad>
TERND_INLINE void unpack_quad(const std::byte* block, __m256i& low, __m256i& high) {
  const auto vector = [=](int index) { return load_vector(block + index * turbo::kVectorBytes); };
  if constexpr (kBits == turbo::kPreciseBits) {
    low = vector(2 * kQuad);
    high = vector(2 * kQuad + 1);
  } else {
    __m256i nibbles;
    if constexpr (kBits == 3 && kQuad == 3) {
      const auto top_bits = [&](int index) {
        return _mm256_srli_epi16(_mm256_and_si256(vector(index), _mm256_set1_epi8(-0x78)),
                                 3 - index);
      };
      nibbles = _mm256_or_si256(_mm256_or_si256(top_bits(0), top_bits(1)), top_bits(2));
    } else {
      nibbles = vector(kBits == 2 ? kQuad / 2 : kQuad);
    }
    const __m256i table = load_vector(kLevelTable<kBits, (kBits == 2 ? kQuad % 2 * 2 : 0)>.entries);
    const __m256i mask = _mm256_set1_epi8(0x0f);
    low = _mm256_shuffle_epi8(table, _mm256_and_si256(nibbles, mask));
    high = _mm256_shuffle_epi8(table, _mm256_and_si256(_mm256_srli_epi16(nibbles, 4), mask));
  }
}

template <int kBits>
TERND_INLINE void add_products(__m256i& sum, __m256i levels, __m256i inputs) {
  const __m256i pairs =
      kBits == turbo::kPreciseBits
          ? _mm256_maddubs_epi16(_mm256_abs_epi8(levels), _mm256_sign_epi8(inputs, levels))
          : _mm256_maddubs_epi16(levels, inputs);
  sum = _mm256_add_epi32(sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  pin(sum);
}

struct BlockOperands {
  const std::byte* first_block;
  ptrdiff_t block_stride;
  int blocks;
  ptrdiff_t ahead;  // from a block to one that will be wanted
  const int8_t* inputs;
};

template <int kBits, int kRows, ptrdiff_t kInputStride, int kQuad = 0>
TERND_INLINE void add_block(const std::byte* block, const int8_t* inputs,
                            __m256i (&sums)[kRows][2]) {
  __m256i low;
  __m256i high;
  unpack_quad<kBits, kQuad>(block, low, high);
  TERND_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const __m256i four = broadcast_word(inputs + row * kInputStride + 4 * kQuad);
    add_products<kBits>(sums[row][0], low, four);
    add_products<kBits>(sums[row][1], high, four);
  }
  if constexpr (kQuad < 3) add_block<kBits, kRows, kInputStride, kQuad + 1>(block, inputs, sums);
}

template <int kBits, int kRows, ptrdiff_t kInputStride>
TERND_INLINE void multiply_blocks(const BlockOperands& operands, __m256i (&sums)[kRows][2]) {
  TERND_UNROLL
  for (int row = 0; row < kRows; ++row) sums[row][0] = sums[row][1] = _mm256_setzero_si256();
  const std::byte* block = operands.first_block;
  for (int i = 0; i < operands.blocks; ++i, block += operands.block_stride) {
    prefetch(block + operands.ahead, kBits * turbo::kVectorBytes);
    add_block<kBits, kRows, kInputStride>(block, operands.inputs + i * turbo::kBlockSize, sums);
  }
}

}  // namespace
}  // namespace ternd::cpu::avx2
