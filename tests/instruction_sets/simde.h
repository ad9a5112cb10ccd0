#pragma once

// Included ahead of a VNNI set's sources, so that they run on AVX2. Nothing is unrolled or forced
// inline, which would take minutes to compile.
#define TERND_INLINE inline
#define TERND_UNROLL
#define TERND_PIN(sum)

#define SIMDE_NO_INLINE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>

// SIMDe 0.7 lacks the rest. Each is its 256-bit namesake on both halves.
namespace ternd::test {
namespace {

inline __m512i join(__m256i low, __m256i high) {
  return simde_mm512_inserti64x4(simde_mm512_castsi256_si512(low), high, 1);
}

inline __m256 half(__m512 lanes, int index) {
  return __m256(simde_mm512_extracti64x4_epi64(__m512i(lanes), index));
}

inline __m512 cvtph_ps(__m256i halves) {
  return __m512(join(__m256i(_mm256_cvtph_ps(_mm256_castsi256_si128(halves))),
                     __m256i(_mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)))));
}

template <int kRounding>
__m256i cvtps_ph(__m512 lanes) {
  return _mm256_set_m128i(_mm256_cvtps_ph(half(lanes, 1), kRounding),
                          _mm256_cvtps_ph(half(lanes, 0), kRounding));
}

inline __m512i cvtps_epi32(__m512 lanes) {
  return join(_mm256_cvtps_epi32(half(lanes, 0)), _mm256_cvtps_epi32(half(lanes, 1)));
}

inline __m512i cvtepi8_epi32(__m128i bytes) {
  return join(_mm256_cvtepi8_epi32(bytes), _mm256_cvtepi8_epi32(_mm_srli_si128(bytes, 8)));
}

inline __m512i cvtepu16_epi32(__m256i words) {
  return join(_mm256_cvtepu16_epi32(_mm256_castsi256_si128(words)),
              _mm256_cvtepu16_epi32(_mm256_extracti128_si256(words, 1)));
}

}  // namespace
}  // namespace ternd::test

#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_cvtps_epi32
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_madd_epi16
#undef _mm256_dpbusd_avx_epi32
#define _mm512_cvtph_ps ternd::test::cvtph_ps
#define _mm512_cvtps_ph(lanes, rounding) ternd::test::cvtps_ph<(rounding)>(lanes)
#define _mm512_cvtps_epi32 ternd::test::cvtps_epi32
#define _mm512_cvtepi8_epi32 ternd::test::cvtepi8_epi32
#define _mm512_cvtepu16_epi32 ternd::test::cvtepu16_epi32
#define _mm512_madd_epi16 simde_mm512_madd_epi16  // SIMDe's own alias has the wrong parameters
#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
