#pragma once

#include "kernels/cpu/avx2/ymm.h"

// AVX2 with FMA and F16C. It has no dot product of bytes, so vpmaddubsw and vpmaddwd make one.
namespace ternd::cpu::avx2 {
namespace {

inline constexpr char kName[] = "AVX2";
inline constexpr int kSignedDotOffset = 0;

// Weights above 128 could saturate.
TERND_INLINE Ints add_dots(Ints sums, Bytes weights, InputQuad inputs) {
  const __m256i pairs = _mm256_maddubs_epi16(weights, inputs);
  return sums + Ints(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

// The weights lend their signs to the inputs.
TERND_INLINE Ints add_signed_dots(Ints sums, Bytes weights, InputQuad inputs) {
  return add_dots(sums, _mm256_abs_epi8(weights), _mm256_sign_epi8(inputs, weights));
}

}  // namespace
}  // namespace ternd::cpu::avx2
