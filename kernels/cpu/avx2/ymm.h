#pragma once

#include "kernels/cpu/avx2/x86.h"

// All of vector/vector.h's contract but the dot products, for 256-bit registers.
namespace ternd::cpu::TERND_ISA {
namespace {

inline constexpr int kLanes = 8;

using Floats = __m256;
using Ints = int32_t __attribute__((vector_size(32)));
using Bytes = __m256i;
using InputQuad = __m256i;

TERND_INLINE Floats splat(float value) { return _mm256_set1_ps(value); }
TERND_INLINE Ints splat_int(int32_t value) { return Ints(_mm256_set1_epi32(value)); }
TERND_INLINE Bytes splat_byte(int value) { return _mm256_set1_epi8(static_cast<char>(value)); }

TERND_INLINE Floats load(const float* values) { return _mm256_loadu_ps(values); }
TERND_INLINE void store(float* values, Floats lanes) { _mm256_storeu_ps(values, lanes); }

TERND_INLINE Bytes load_vector(const void* bytes) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(bytes));
}

TERND_INLINE Floats load_halves(const void* halves) {
  return _mm256_cvtph_ps(load_half_vector(halves));
}

TERND_INLINE Ints load_uint16s(const void* integers) {
  return Ints(_mm256_cvtepu16_epi32(load_half_vector(integers)));
}

TERND_INLINE Ints load_int8s(const int8_t* strip, int part) {
  return Ints(_mm256_cvtepi8_epi32(
      _mm_loadl_epi64(reinterpret_cast<const __m128i*>(strip + part * kLanes))));
}

TERND_INLINE void store_halves(void* halves, Floats lanes) {
  _mm_storeu_si128(static_cast<__m128i*>(halves),
                   _mm256_cvtps_ph(lanes, _MM_FROUND_TO_NEAREST_INT));
}

TERND_INLINE void store_int8s(int8_t* strip, const Ints (&parts)[2]) {
  const __m256i words =
      _mm256_permute4x64_epi64(_mm256_packs_epi32(Bytes(parts[0]), Bytes(parts[1])), 0xd8);
  const __m128i bytes =
      _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(strip), bytes);
}

TERND_INLINE Floats add_product(Floats sum, Floats a, Floats b) {
  return _mm256_fmadd_ps(a, b, sum);
}
TERND_INLINE Floats subtract_product(Floats sum, Floats a, Floats b) {
  return _mm256_fnmadd_ps(a, b, sum);
}
TERND_INLINE Floats lesser(Floats a, Floats b) { return _mm256_min_ps(a, b); }
TERND_INLINE Floats greater(Floats a, Floats b) { return _mm256_max_ps(a, b); }
TERND_INLINE Ints nearest_ints(Floats lanes) { return Ints(_mm256_cvtps_epi32(lanes)); }

TERND_INLINE Bytes shift_down(Bytes bytes, int bits) { return _mm256_srli_epi16(bytes, bits); }
TERND_INLINE Bytes shift_up(Bytes bytes, int bits) { return _mm256_slli_epi16(bytes, bits); }

TERND_INLINE Bytes load_table(const uint8_t* entries) {
  return _mm256_broadcastsi128_si256(load_half_vector(entries));
}

TERND_INLINE Bytes look_up(Bytes table, Bytes nibbles) {
  return _mm256_shuffle_epi8(table, nibbles);
}

TERND_INLINE Bytes load_nibble_pairs(const void* bytes, int /*part*/) { return load_vector(bytes); }

TERND_INLINE Bytes own_nibbles(Bytes pairs, int part) {
  return (part == 0 ? pairs : shift_down(pairs, 4)) & splat_byte(0x0f);
}

TERND_INLINE Ints add_short_dots(Ints sums, Bytes weights, Ints inputs) {
  return sums + Ints(_mm256_madd_epi16(weights, Bytes(inputs)));
}

// The same four bytes in every lane.
TERND_INLINE Bytes broadcast_word(const void* bytes) { return _mm256_set1_epi32(load_word(bytes)); }

TERND_INLINE InputQuad load_input_quad(const int8_t* inputs, int quad) {
  return broadcast_word(inputs + 4 * quad);
}

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
