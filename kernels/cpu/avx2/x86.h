#pragma once

#include <immintrin.h>

#include <cstdint>

#include "kernels/cpu/vector/compiler.h"

// The part of vector/vector.h's contract that is the same at every x86 vector width.
namespace ternd::cpu::TERND_ISA {
namespace {

inline constexpr bool kDotsAreSigned = false;

using Pairs = __m256;

TERND_INLINE __m128i load_half_vector(const void* bytes) {
  return _mm_loadu_si128(static_cast<const __m128i*>(bytes));
}

TERND_INLINE Pairs load_pairs(const float* values) { return _mm256_loadu_ps(values); }
TERND_INLINE void store_pairs(float* values, Pairs pairs) { _mm256_storeu_ps(values, pairs); }

TERND_INLINE Pairs multiply_pairs(Pairs a, Pairs b) {
  const __m256 crossed = _mm256_mul_ps(_mm256_permute_ps(a, 0xb1), _mm256_movehdup_ps(b));
  return _mm256_fmaddsub_ps(a, _mm256_moveldup_ps(b), crossed);
}

TERND_INLINE int32_t sum_int8s(const int8_t* integers, int count) {
  __m128i sums = _mm_setzero_si128();
  for (int k = 0; k < count; k += 16) {
    const __m128i raised = _mm_xor_si128(load_half_vector(integers + k), _mm_set1_epi8(-128));
    sums = _mm_add_epi32(sums, _mm_sad_epu8(raised, _mm_setzero_si128()));
  }
  return _mm_cvtsi128_si32(sums) + _mm_extract_epi32(sums, 2) - 128 * count;
}

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
