#pragma once

#include "kernels/cpu/avx2/ymm.h"

// AVX2 and vpdpbusd, without AVX-512's registers: Alder Lake, Sierra Forest and their successors.
namespace ternd::cpu::avx_vnni {
namespace {

inline constexpr char kName[] = "AVX-VNNI";
inline constexpr int kSignedDotOffset = 128;

// 12 sums, 2 vectors of weights and a quad of inputs take 15 of the 16 registers.
inline constexpr int kDotTileTokens = 6;
inline constexpr int kMostPackedTokens = 2;

TERND_INLINE Ints add_dots(Ints sums, Bytes weights, InputQuad inputs) {
  return Ints(_mm256_dpbusd_avx_epi32(Bytes(sums), weights, inputs));
}

TERND_INLINE Ints add_signed_dots(Ints sums, Bytes weights, InputQuad inputs) {
  return add_dots(sums, weights ^ splat_byte(kSignedDotOffset), inputs);
}

}  // namespace
}  // namespace ternd::cpu::avx_vnni
