#pragma once

#include <bit>

#include "kernels/cpu/vector/panel_codes.h"

// Both sides of an integer product, in the form that its multiplications take.
namespace ternd::cpu::avx2 {
namespace {

// The largest magnitude of a level less the code offset.
constexpr int largest_weight(const WeightFormat& format) {
  int largest = 0;
  for (int code = 0; code < 1 << format.code_bits; ++code) {
    const int weight = format.level(code) - format.code_offset;
    if (weight * weight > largest * largest) largest = weight < 0 ? -weight : weight;
  }
  return largest;
}

// An operand is one vector of weights: four bytes of each of 8 rows, multiplied with four bytes of
// activations. Small weights go four to a lane through vpmaddubsw, and are summed in int16. Those
// that would overflow it are "wide": they go two to a lane through vpmaddwd.
template <WeightType kType>
struct IntegerFormat : PanelBlock<kType> {
  using PanelBlock<kType>::kFormat;

  // A run is as many operands as are summed before they are widened. A sum that starts from the
  // code offset's correction may wrap on the way, since only its true value has to fit.
  static constexpr int kInt16Operands = INT16_MAX / (2 * 127 * largest_weight(kFormat));
  static constexpr bool kWide = kInt16Operands < 2;
  static constexpr int kSubBlockOperands = kFormat.sub_block_weights / (kWide ? 2 : 4);
  static constexpr int kRunOperands =
      kWide ? kSubBlockOperands
            : smaller(kSubBlockOperands, std::bit_floor<unsigned>(kInt16Operands));
  static constexpr int kBlockOperands = kSubBlockOperands * PanelBlock<kType>::kSubBlocks;
  // The activations are summed for each run's correction, or for each sub-block's min.
  static constexpr int kSums =
      kBlockOperands / (kFormat.has_min ? kSubBlockOperands : kRunOperands);
  static_assert(kFormat.has_min == (kFormat.code_offset == 0), "`sums` serves one or the other");

  static constexpr int kStepOperands = kStepWeights / (kWide ? 2 : 4);
  static constexpr int kSteps = kFormat.block_weights / kStepWeights;

  static constexpr bool kHasFactors = kFormat.sub_scale_bits > 0;
  static constexpr int kChunkBlocks = kChunkColumns / kFormat.block_weights;
};

// One token's activations for one block of weights.
template <WeightType kType>
struct ActivationBlock {
  using Format = IntegerFormat<kType>;
  static constexpr WeightFormat kFormat = Format::kFormat;

  int32_t operands[Format::kBlockOperands];
  // With a code offset: for each run, -offset times the activations' sum in each part of a
  // lane. With sub-mins: each sub-block's sum, as int16. With a plain min: the block's sum.
  int32_t sums[Format::kSums];
  float scale;

  void quantize(const float* input) {
    int8_t integers[kFormat.block_weights];
    scale = quantize_group(input, kFormat.block_weights, integers);
    if constexpr (Format::kWide) {
      // The weights' even bytes make one operand, and their odd bytes the next.
      const __m128i order = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
      for (int k = 0; k < kFormat.block_weights; k += 16) {
        const __m128i bytes = _mm_shuffle_epi8(load_half_vector(integers + k), order);
        _mm256_storeu_si256(reinterpret_cast<__m256i*>(&operands[k / 2]),
                            _mm256_cvtepi8_epi16(bytes));
      }
    } else {
      std::memcpy(operands, integers, sizeof integers);
    }
    for (int j = 0; j < Format::kSums; ++j) store_sum(j, integers);
  }

 private:
  void store_sum(int j, const int8_t* integers) {
    __m128i pairs = _mm_setzero_si128();
    constexpr int kCount = kFormat.block_weights / Format::kSums;
    for (int k = 0; k < kCount; k += 16) {
      const int8_t* first = integers + j * kCount + k;
      const __m128i bytes = kCount < 16 ? _mm_loadu_si64(first) : load_half_vector(first);
      pairs = _mm_add_epi16(pairs, _mm_maddubs_epi16(_mm_set1_epi8(1), bytes));
    }
    pairs = _mm_add_epi16(pairs, _mm_srli_si128(pairs, 8));
    pairs = _mm_add_epi16(pairs, _mm_srli_si128(pairs, 4));
    const int32_t total = _mm_cvtsi128_si32(_mm_madd_epi16(pairs, _mm_set1_epi16(1)));
    if constexpr (Format::kWide) {
      sums[j] = -kFormat.code_offset * total;
    } else if constexpr (!kFormat.has_min) {
      sums[j] = _mm_cvtsi128_si32(_mm_mullo_epi16(pairs, _mm_set1_epi16(-kFormat.code_offset)));
    } else if constexpr (Format::kHasFactors) {
      const auto narrow = static_cast<int16_t>(total);
      std::memcpy(reinterpret_cast<std::byte*>(sums) + j * sizeof narrow, &narrow, sizeof narrow);
    } else {
      sums[j] = total;
    }
  }
};

// All of one block of a panel but its codes. The last index is the half.
template <WeightType kType>
struct BlockFactors {
  using Format = IntegerFormat<kType>;
  static constexpr WeightFormat kFormat = Format::kFormat;

  __m256 scales[2];
  __m256 mins[2];
  __m256i sub_scales[Format::kSubBlocks][2];  // in both int16 of a lane, or its one int32 if wide
  __m256i sub_mins[(Format::kSubBlocks + 1) / 2][2];  // two sub-blocks' in each lane

  TERND_INLINE void unpack(const std::byte* block) {
    TERND_UNROLL
    for (int half = 0; half < 2; ++half) {
      scales[half] =
          _mm256_mul_ps(load_halves(block + 16 * half), _mm256_set1_ps(kFormat.scale_unit));
      if constexpr (kFormat.has_min) mins[half] = load_halves(block + Format::kMins + 16 * half);
      if constexpr (Format::kHasFactors) unpack_sub_factors(block + Format::kFactors, half);
    }
  }

 private:
  // Bytes `low` and `high` of each lane, widened to its two int16.
  static TERND_INLINE __m256i pick(__m256i quad, int low, int high) {
    constexpr int kNextLane = 0x00040004;
    const int first = static_cast<int>(0x80008000U) | low | high << 16;
    const __m128i picks =
        _mm_setr_epi32(first, first + kNextLane, first + 2 * kNextLane, first + 3 * kNextLane);
    return _mm256_shuffle_epi8(quad, _mm256_setr_epi64x(picks[0], picks[1], picks[0], picks[1]));
  }

  TERND_INLINE void unpack_sub_factors(const std::byte* planes, int half) {
    TERND_UNROLL
    for (int quad = 0; quad < Format::kFactorQuads; ++quad) {
      spread(unpack_quad<kFormat.sub_scale_bits, Format::kFactorQuads>(planes, 0, quad, half),
             4 * quad, half);
    }
  }

  TERND_INLINE void spread(__m256i quad, int first, int half) {
    if (first >= Format::kSubBlocks) {
      sub_mins[(first - Format::kSubBlocks) / 2][half] = pick(quad, 0, 1);
      sub_mins[(first - Format::kSubBlocks) / 2 + 1][half] = pick(quad, 2, 3);
      return;
    }
    TERND_UNROLL
    for (int i = 0; i < 4; ++i) {
      const __m256i both =
          _mm256_sub_epi16(pick(quad, i, i), _mm256_set1_epi16(kFormat.sub_scale_offset));
      sub_scales[first + i][half] = Format::kWide ? _mm256_srai_epi32(both, 16) : both;
    }
  }
};

// One block's codes, unpacked as they are read.
template <WeightType kType>
struct PackedCodes {
  using Format = IntegerFormat<kType>;

  const std::byte* block;

  TERND_INLINE __m256i operand(ptrdiff_t step, int index, int half) const {
    const __m256i codes =
        unpack_levels<kType>(block, step, Format::kWide ? index / 2 : index, half);
    if constexpr (!Format::kWide) return codes;
    if (index % 2 == 0) return _mm256_and_si256(codes, _mm256_set1_epi16(0xff));
    return _mm256_srli_epi16(codes, 8);
  }
};

// The same, unpacked once for many tokens.
template <WeightType kType>
struct UnpackedCodes {
  using Format = IntegerFormat<kType>;

  __m256i operands[Format::kSteps][Format::kStepOperands][2];

  TERND_INLINE void unpack(const PackedCodes<kType> packed) {
    TERND_NO_UNROLL
    for (int step = 0; step < Format::kSteps; ++step) {
      TERND_UNROLL
      for (int i = 0; i < Format::kStepOperands; ++i) {
        operands[step][i][0] = packed.operand(step, i, 0);
        operands[step][i][1] = packed.operand(step, i, 1);
      }
    }
  }

  TERND_INLINE __m256i operand(ptrdiff_t step, int index, int half) const {
    return operands[step][index][half];
  }
};

}  // namespace
}  // namespace ternd::cpu::avx2
