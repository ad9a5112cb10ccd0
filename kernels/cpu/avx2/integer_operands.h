#pragma once

#include "kernels/cpu/avx2/vector.h"
#include "kernels/cpu/panel_layout.h"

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
  // code offset's correction may wrap on the way, since only its true value has to fit; but the
  // correction is for a whole sub-block.
  static constexpr int kInt16Operands = INT16_MAX / (2 * 127 * largest_weight(kFormat));
  static constexpr bool kFitsInt16 = kFormat.sub_block_weights / 4 <= kInt16Operands;
  static constexpr bool kWide = !kFitsInt16 && kFormat.code_offset > 0;
  static constexpr int kSubBlockOperands = kFormat.sub_block_weights / (kWide ? 2 : 4);
  static constexpr int kRunOperands =
      kWide || kFitsInt16 ? kSubBlockOperands : kSubBlockOperands / 2;
  static constexpr int kBlockOperands = kSubBlockOperands * PanelBlock<kType>::kSubBlocks;
  static_assert(kWide || kRunOperands <= kInt16Operands);
  static_assert(kFormat.has_min == (kFormat.code_offset == 0), "`sums` serves one or the other");

  static constexpr bool kHasFactors = kFormat.sub_scale_bits > 0;

  // A product goes through its columns in chunks: one block of a K-quant, or several smaller ones.
  static constexpr int kChunkColumns = 256;
  static constexpr int kChunkBlocks = kChunkColumns / kFormat.block_weights;
};

// One token's activations for one block of weights.
template <WeightType kType>
struct ActivationBlock {
  using Format = IntegerFormat<kType>;
  static constexpr WeightFormat kFormat = Format::kFormat;

  int32_t operands[Format::kBlockOperands];
  // With a code offset: for each sub-block, -offset times the activations' sum in each part of a
  // lane. With sub-mins: each sub-block's sum, as int16. With a plain min: the block's sum.
  int32_t sums[Format::kSubBlocks];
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
    for (int j = 0; j < Format::kSubBlocks; ++j) store_sum(j, integers);
  }

 private:
  void store_sum(int j, const int8_t* integers) {
    __m128i pairs = _mm_setzero_si128();
    for (int k = 0; k < kFormat.sub_block_weights; k += 16) {
      const __m128i bytes = load_half_vector(integers + j * kFormat.sub_block_weights + k);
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

// One block of a panel, unpacked as it is read. `half` picks rows 0 to 7 or 8 to 15. Every index
// must be a constant once loops are unrolled.
template <WeightType kType>
class PackedBlock {
  using Format = IntegerFormat<kType>;
  static constexpr WeightFormat kFormat = Format::kFormat;

 public:
  static constexpr bool kIsPacked = true;

  explicit PackedBlock(const std::byte* bytes) : bytes_(bytes) {}

  TERND_INLINE __m256 scale(int half) const {
    const __m256 stored = load_halves(bytes_ + 16 * half);
    if constexpr (kFormat.scale_unit == 1) return stored;
    return _mm256_mul_ps(stored, _mm256_set1_ps(kFormat.scale_unit));
  }
  TERND_INLINE __m256 min(int half) const {
    return load_halves(bytes_ + Format::kMins + 16 * half);
  }

  TERND_INLINE __m256i operand(int index, int half) const {
    __m256i codes = quad<kFormat.code_bits, Format::kCodeQuads>(
        bytes_ + Format::kCodes, Format::kWide ? index / 2 : index, half);
    if constexpr (kFormat.levels != nullptr) {
      codes =
          _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_half_vector(kFormat.levels)), codes);
    }
    if constexpr (!Format::kWide) return codes;
    if (index % 2 == 0) return _mm256_and_si256(codes, _mm256_set1_epi16(0xff));
    return _mm256_srli_epi16(codes, 8);
  }

  // In both int16 of each lane, or in its one int32 if the format is wide.
  TERND_INLINE __m256i sub_scale(int j, int half) const {
    const __m256i both =
        _mm256_sub_epi16(factor_pair(j, j, half), _mm256_set1_epi16(kFormat.sub_scale_offset));
    return Format::kWide ? _mm256_srai_epi32(both, 16) : both;
  }

  // Those of sub-blocks 2 * pair and 2 * pair + 1.
  TERND_INLINE __m256i sub_mins(int pair, int half) const {
    return factor_pair(Format::kSubBlocks + 2 * pair, Format::kSubBlocks + 2 * pair + 1, half);
  }

 private:
  template <int kBits, int kQuads>
  static TERND_INLINE __m256i quad(const std::byte* planes, int index, int half) {
    __m256i values = _mm256_setzero_si256();
    TERND_UNROLL
    for (int plane = 3; plane >= 0; --plane) {
      const int plane_bits = 1 << plane;
      if ((kBits & plane_bits) == 0) continue;
      const PlaneField field = plane_field(kBits, kQuads, plane_bits, index);
      __m256i line = load_vector(planes + field.line_offset + half * kLineBytes / 2);
      if (field.position > field.shift)
        line = _mm256_srli_epi16(line, field.position - field.shift);
      if (field.position < field.shift)
        line = _mm256_slli_epi16(line, field.shift - field.position);
      const auto mask = static_cast<char>(((1 << plane_bits) - 1) << field.shift);
      values = _mm256_or_si256(values, _mm256_and_si256(line, _mm256_set1_epi8(mask)));
    }
    return values;
  }

  // Two factors of one quad, widened to the two int16 of each lane.
  TERND_INLINE __m256i factor_pair(int low, int high, int half) const {
    const __m256i factors = quad<kFormat.sub_scale_bits, Format::kFactorQuads>(
        bytes_ + Format::kFactors, low / 4, half);
    constexpr int kNextLane = 0x00040004;
    const int pick = static_cast<int>(0x80008000U) | low % 4 | high % 4 << 16;
    const __m256i picks =
        _mm256_setr_epi32(pick, pick + kNextLane, pick + 2 * kNextLane, pick + 3 * kNextLane, pick,
                          pick + kNextLane, pick + 2 * kNextLane, pick + 3 * kNextLane);
    return _mm256_shuffle_epi8(factors, picks);
  }

  const std::byte* bytes_;
};

// The same, unpacked once for many tokens.
template <WeightType kType>
class UnpackedBlock {
  using Format = IntegerFormat<kType>;

 public:
  static constexpr bool kIsPacked = false;

  TERND_INLINE void unpack(const PackedBlock<kType> packed) {
    TERND_UNROLL
    for (int i = 0; i < Format::kBlockOperands; ++i) {
      operands_[i][0] = packed.operand(i, 0);
      operands_[i][1] = packed.operand(i, 1);
    }
    TERND_UNROLL
    for (int half = 0; half < 2; ++half) unpack_factors(packed, half);
  }

  TERND_INLINE __m256 scale(int half) const { return scales_[half]; }
  TERND_INLINE __m256 min(int half) const { return mins_[half]; }
  TERND_INLINE __m256i operand(int index, int half) const { return operands_[index][half]; }
  TERND_INLINE __m256i sub_scale(int j, int half) const { return sub_scales_[j][half]; }
  TERND_INLINE __m256i sub_mins(int pair, int half) const { return sub_mins_[pair][half]; }

 private:
  TERND_INLINE void unpack_factors(const PackedBlock<kType> packed, int half) {
    scales_[half] = packed.scale(half);
    if constexpr (Format::kFormat.has_min) mins_[half] = packed.min(half);
    if constexpr (Format::kHasFactors) {
      TERND_UNROLL
      for (int j = 0; j < Format::kSubBlocks; ++j) {
        sub_scales_[j][half] = packed.sub_scale(j, half);
        if (Format::kFormat.has_min && j % 2 == 0)
          sub_mins_[j / 2][half] = packed.sub_mins(j / 2, half);
      }
    }
  }

  __m256i operands_[Format::kBlockOperands][2];
  __m256i sub_scales_[Format::kSubBlocks][2];
  __m256i sub_mins_[(Format::kSubBlocks + 1) / 2][2];
  __m256 scales_[2];
  __m256 mins_[2];
};

}  // namespace
}  // namespace ternd::cpu::avx2
