#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/reference/product.h"

#define TERND_INLINE __attribute__((always_inline)) inline
#define TERND_UNROLL _Pragma("GCC unroll 16")
#define TERND_NO_UNROLL _Pragma("GCC unroll 1")

namespace ternd::cpu::avx2 {
namespace {

inline constexpr int kLanes = 8;
inline constexpr int kCacheLineBytes = 64;

TERND_INLINE int smaller(int a, int b) { return a < b ? a : b; }

TERND_INLINE __m256i load_vector(const void* bytes) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(bytes));
}

TERND_INLINE __m128i load_half_vector(const void* bytes) {
  return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
}

TERND_INLINE __m256 load_halves(const void* bytes) {
  return _mm256_cvtph_ps(load_half_vector(bytes));
}

// The same four bytes in every lane.
TERND_INLINE __m256i broadcast_word(const void* bytes) {
  int32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return _mm256_set1_epi32(word);
}

TERND_INLINE void prefetch(const std::byte* first, int bytes) {
  TERND_UNROLL
  for (int offset = 0; offset < bytes; offset += kCacheLineBytes)
    __builtin_prefetch(first + offset);
}

// Keeps a running sum in a register, in the order written. Left alone, the compiler regroups
// unrolled integer sums into trees that spill.
TERND_INLINE void pin(__m256i& sum) { asm volatile("" : "+x"(sum)); }

TERND_INLINE float largest_lane(__m256 lanes) {
  __m128 four = _mm_max_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
  four = _mm_max_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_max_ss(four, _mm_movehdup_ps(four)));
}

TERND_INLINE float lane_sum(__m256 lanes) {
  __m128 four = _mm_add_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
  four = _mm_add_ps(four, _mm_movehl_ps(four, four));
  return _mm_cvtss_f32(_mm_add_ss(four, _mm_movehdup_ps(four)));
}

// e^x to a few units in the last place. It is 0 below -80, which keeps it clear of subnormals.
TERND_INLINE __m256 exponential(__m256 x) {
  const __m256 lowest = _mm256_set1_ps(-80);
  const __m256 clamped = _mm256_min_ps(_mm256_max_ps(x, lowest), _mm256_set1_ps(88));
  const __m256i power = _mm256_cvtps_epi32(_mm256_mul_ps(clamped, _mm256_set1_ps(1.44269504F)));
  // rest = x - power * ln 2, with ln 2 in two parts so that the first product is exact.
  const __m256 whole = _mm256_cvtepi32_ps(power);
  __m256 rest = _mm256_fnmadd_ps(whole, _mm256_set1_ps(0.693359375F), clamped);
  rest = _mm256_fnmadd_ps(whole, _mm256_set1_ps(-2.12194440e-4F), rest);
  constexpr float kTaylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
  __m256 series = _mm256_set1_ps(1.0F / 720);
  TERND_UNROLL
  for (const float term : kTaylor) series = _mm256_fmadd_ps(series, rest, _mm256_set1_ps(term));
  const __m256i scaled =
      _mm256_add_epi32(_mm256_castps_si256(series), _mm256_slli_epi32(power, 23));
  return _mm256_and_ps(_mm256_castsi256_ps(scaled), _mm256_cmp_ps(x, lowest, _CMP_GE_OQ));
}

// reference::quantize_group, for a multiple of 16 values.
TERND_INLINE float quantize_group(const float* values, int count, int8_t* integers) {
  __m256 magnitudes = _mm256_setzero_ps();
  for (int k = 0; k < count; k += kLanes) {
    const __m256 magnitude = _mm256_andnot_ps(_mm256_set1_ps(-0.0F), _mm256_loadu_ps(values + k));
    magnitudes = _mm256_max_ps(magnitude, magnitudes);
  }
  const float largest = largest_lane(magnitudes);
  const __m256 inverse =
      _mm256_set1_ps(largest < reference::kSmallestMagnitude ? 0 : 127 / largest);
  for (int k = 0; k < count; k += 2 * kLanes) {
    const __m256i low = _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(values + k), inverse));
    const __m256i high =
        _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_loadu_ps(values + k + kLanes), inverse));
    const __m256i words = _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xd8);
    const __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(integers + k), bytes);
  }
  return largest / 127;
}

}  // namespace
}  // namespace ternd::cpu::avx2
