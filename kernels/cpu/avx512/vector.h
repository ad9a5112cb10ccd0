#pragma once

#include <climits>

#include "kernels/cpu/avx2/x86.h"

// AVX-512 F, BW, VL and VNNI: Cascade Lake, Zen 4 and their successors. A vector is a whole strip.
namespace ternd::cpu::avx512 {
namespace {

inline constexpr char kName[] = "AVX512-VNNI";
inline constexpr int kLanes = 16;
inline constexpr int kSignedDotOffset = 128;

// Enough sums for two vpdpbusd a cycle, with room for a K-quant's second set.
inline constexpr int kDotTileTokens = 8;

// On Zen 4 and Ice Lake, a tile unpacks for itself as quickly as it would load unpacked codes.
inline constexpr int kMostPackedTokens = INT_MAX;

using Floats = __m512;
using Ints = int32_t __attribute__((vector_size(64)));
using Bytes = __m512i;
using InputQuad = const int8_t*;

TERND_INLINE __m256i load_256_bits(const void* bytes) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(bytes));
}

TERND_INLINE Floats splat(float value) { return _mm512_set1_ps(value); }
TERND_INLINE Ints splat_int(int32_t value) { return Ints(_mm512_set1_epi32(value)); }
TERND_INLINE Bytes splat_byte(int value) { return _mm512_set1_epi8(static_cast<char>(value)); }

TERND_INLINE Floats load(const float* values) { return _mm512_loadu_ps(values); }
TERND_INLINE void store(float* values, Floats lanes) { _mm512_storeu_ps(values, lanes); }
TERND_INLINE Bytes load_vector(const void* bytes) { return _mm512_loadu_si512(bytes); }
TERND_INLINE Floats load_halves(const void* halves) {
  return _mm512_cvtph_ps(load_256_bits(halves));
}

TERND_INLINE Ints load_uint16s(const void* integers) {
  return Ints(_mm512_cvtepu16_epi32(load_256_bits(integers)));
}

TERND_INLINE Ints load_int8s(const int8_t* strip, int /*part*/) {
  return Ints(_mm512_cvtepi8_epi32(load_half_vector(strip)));
}

TERND_INLINE void store_halves(void* halves, Floats lanes) {
  _mm256_storeu_si256(static_cast<__m256i*>(halves),
                      _mm512_cvtps_ph(lanes, _MM_FROUND_TO_NEAREST_INT));
}

TERND_INLINE void store_int8s(int8_t* strip, const Ints (&parts)[1]) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(strip), _mm512_cvtsepi32_epi8(Bytes(parts[0])));
}

TERND_INLINE Floats add_product(Floats sum, Floats a, Floats b) {
  return _mm512_fmadd_ps(a, b, sum);
}
TERND_INLINE Floats subtract_product(Floats sum, Floats a, Floats b) {
  return _mm512_fnmadd_ps(a, b, sum);
}
TERND_INLINE Floats lesser(Floats a, Floats b) { return _mm512_min_ps(a, b); }
TERND_INLINE Floats greater(Floats a, Floats b) { return _mm512_max_ps(a, b); }
TERND_INLINE Ints nearest_ints(Floats lanes) { return Ints(_mm512_cvtps_epi32(lanes)); }

TERND_INLINE Bytes shift_down(Bytes bytes, int bits) { return _mm512_srli_epi16(bytes, bits); }
TERND_INLINE Bytes shift_up(Bytes bytes, int bits) { return _mm512_slli_epi16(bytes, bits); }

TERND_INLINE Bytes load_table(const uint8_t* entries) {
  return _mm512_broadcast_i32x4(load_half_vector(entries));
}

TERND_INLINE Bytes look_up(Bytes table, Bytes nibbles) {
  return _mm512_shuffle_epi8(table, nibbles);
}

TERND_INLINE Bytes load_nibble_pairs(const void* bytes, int /*part*/) {
  return _mm512_broadcast_i64x4(load_256_bits(bytes));
}

TERND_INLINE Bytes own_nibbles(Bytes pairs, int /*part*/) {
  constexpr Ints kShifts = {0, 0, 0, 0, 0, 0, 0, 0, 4, 4, 4, 4, 4, 4, 4, 4};
  return _mm512_srlv_epi32(pairs, Bytes(kShifts)) & splat_byte(0x0f);
}

TERND_INLINE InputQuad load_input_quad(const int8_t* inputs, int quad) { return inputs + 4 * quad; }

// GCC 12 would give the broadcast an instruction of its own, and copy the sums between registers.
TERND_INLINE Ints add_dots(Ints sums, Bytes weights, InputQuad inputs) {
#ifdef __AVX512VNNI__
  asm("vpdpbusd %2%{1to16%}, %1, %0"
      : "+v"(sums)
      : "v"(weights), "m"(*reinterpret_cast<const int8_t(*)[4]>(inputs)));
  return sums;
#else
  return Ints(_mm512_dpbusd_epi32(Bytes(sums), weights, _mm512_set1_epi32(load_word(inputs))));
#endif
}

TERND_INLINE Ints add_dots(Ints sums, Bytes weights, Ints inputs) {
#ifdef __AVX512VNNI__
  asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
  return sums;
#else
  return Ints(_mm512_dpbusd_epi32(Bytes(sums), weights, Bytes(inputs)));
#endif
}

TERND_INLINE Ints add_short_dots(Ints sums, Bytes weights, Ints inputs) {
#ifdef __AVX512VNNI__
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(weights), "v"(inputs));
  return sums;
#else
  return sums + Ints(_mm512_madd_epi16(weights, Bytes(inputs)));
#endif
}

TERND_INLINE Ints add_signed_dots(Ints sums, Bytes weights, InputQuad inputs) {
  return add_dots(sums, weights ^ splat_byte(kSignedDotOffset), inputs);
}

}  // namespace
}  // namespace ternd::cpu::avx512
