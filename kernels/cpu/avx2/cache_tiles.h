#pragma once

#include "kernels/cpu/avx2/float_tile.h"
#include "kernels/kv_layout.h"

// How a page holds one head, as strips for the float product. In attention's first half a lane is
// a token, and in its second a dimension:
//
//   keys    [token / 16][dimension][token % 16]
//   values  [dimension / 16][token][dimension % 16]
//
// In q8_0 these are int8, followed by f16 scales as [dimension / 32][token].
namespace ternd::cpu::avx2 {
namespace {

enum class Side { kKeys, kValues };

// The distance between two strips, in values.
template <Side kSide>
TERND_INLINE ptrdiff_t strip_stride(int head_size) {
  return ptrdiff_t{kStripValues} * (kSide == Side::kKeys ? head_size : kPageTokens);
}

// Each source prefetches the place `ahead` bytes on, which is the same place in the next page.
struct HalfSource {
  const Half* halves;
  ptrdiff_t stride;
  ptrdiff_t ahead;

  TERND_INLINE __m256 load(int strip, ptrdiff_t k, int half) const {
    const Half* values = halves + strip * stride + k * kStripValues + half * kLanes;
    if (half == 0) __builtin_prefetch(reinterpret_cast<const std::byte*>(values) + ahead, 0, 2);
    return load_halves(values);
  }
};

template <Side kSide>
struct IntegerSource {
  const int8_t* integers;
  ptrdiff_t stride;
  ptrdiff_t ahead;
  const float* scales;  // the tile's, widened

  TERND_INLINE __m256 load(int strip, ptrdiff_t k, int half) const {
    const int8_t* bytes = integers + strip * stride + k * kStripValues + half * kLanes;
    if (half == 0) __builtin_prefetch(bytes + ahead, 0, 2);
    const __m256 values = _mm256_cvtepi32_ps(
        _mm256_cvtepi8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes))));
    if constexpr (kSide == Side::kKeys) {
      const float* group = scales + static_cast<size_t>(k) / kCacheGroupValues * kPageTokens;
      return _mm256_mul_ps(values, _mm256_loadu_ps(group + strip * kStripValues + half * kLanes));
    }
    const float* group = scales + strip * kStripValues / kCacheGroupValues * kPageTokens;
    return _mm256_mul_ps(values, _mm256_set1_ps(group[k]));
  }
};

// One page's keys or values for one head, of either type.
template <Side kSide>
class CacheTile {
 public:
  CacheTile(CacheType type, const std::byte* bytes, int head_size)
      : type_(type), bytes_(bytes), stride_(strip_stride<kSide>(head_size)) {
    if (type == CacheType::kF16) return;
    const auto* halves = reinterpret_cast<const Half*>(bytes + kPageTokens * head_size);
    const int groups = (head_size + kCacheGroupValues - 1) / kCacheGroupValues;
    for (int i = 0; i < groups * kPageTokens; i += kLanes) {
      _mm256_storeu_ps(scales_ + i, load_halves(halves + i));
    }
  }

  void multiply(const FloatOperands& operands, int rows, int strips, ptrdiff_t ahead) const {
    if (type_ == CacheType::kF16) {
      const HalfSource source{reinterpret_cast<const Half*>(bytes_), stride_, ahead};
      multiply_strips(operands, rows, source, strips);
    } else {
      const IntegerSource<kSide> source{reinterpret_cast<const int8_t*>(bytes_), stride_, ahead,
                                        scales_};
      multiply_strips(operands, rows, source, strips);
    }
  }

 private:
  CacheType type_;
  const std::byte* bytes_;
  ptrdiff_t stride_;
  float scales_[kMaxHeadSize / kCacheGroupValues * kPageTokens];
};

}  // namespace
}  // namespace ternd::cpu::avx2
