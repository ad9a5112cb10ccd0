#pragma once

#include <arm_neon.h>

#include <cstdint>

#include "kernels/cpu/vector/compiler.h"

// Armv8.2 with the dot product extension: Neoverse N1, Cortex-A76, Apple M1 and their successors.
namespace ternd::cpu::neon {
namespace {

inline constexpr char kName[] = "NEON";
inline constexpr int kLanes = 4;
inline constexpr bool kDotsAreSigned = true;
inline constexpr int kSignedDotOffset = 0;

// 16 sums, 4 vectors of weights and 4 of inputs take 24 of the 32 registers.
inline constexpr int kDotTileTokens = 4;
inline constexpr int kMostPackedTokens = 2;

using Floats = float32x4_t;
using Pairs = float32x4_t;
using Ints = int32x4_t;
using Bytes = uint8x16_t;

// sdot picks its quad by lane, so four quads share one load.
struct InputQuad {
  int8x16_t quads;
  int lane;
};

TERND_INLINE Floats splat(float value) { return vdupq_n_f32(value); }
TERND_INLINE Ints splat_int(int32_t value) { return vdupq_n_s32(value); }
TERND_INLINE Bytes splat_byte(int value) { return vdupq_n_u8(static_cast<uint8_t>(value)); }

TERND_INLINE Floats load(const float* values) { return vld1q_f32(values); }
TERND_INLINE void store(float* values, Floats lanes) { vst1q_f32(values, lanes); }
TERND_INLINE Bytes load_vector(const void* bytes) {
  return vld1q_u8(static_cast<const uint8_t*>(bytes));
}

TERND_INLINE Floats load_halves(const void* halves) {
  return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(static_cast<const uint8_t*>(halves))));
}

TERND_INLINE Ints load_uint16s(const void* integers) {
  return Ints(vmovl_u16(vreinterpret_u16_u8(vld1_u8(static_cast<const uint8_t*>(integers)))));
}

TERND_INLINE Ints load_int8s(const int8_t* strip, int part) {
  const int8x16_t bytes = vld1q_s8(strip);
  const int16x8_t words = part < 2 ? vmovl_s8(vget_low_s8(bytes)) : vmovl_high_s8(bytes);
  return part % 2 == 0 ? vmovl_s16(vget_low_s16(words)) : vmovl_high_s16(words);
}

TERND_INLINE void store_halves(void* halves, Floats lanes) {
  vst1_u8(static_cast<uint8_t*>(halves), vreinterpret_u8_f16(vcvt_f16_f32(lanes)));
}

TERND_INLINE void store_int8s(int8_t* strip, const Ints (&parts)[4]) {
  const int16x8_t low = vqmovn_high_s32(vqmovn_s32(parts[0]), parts[1]);
  const int16x8_t high = vqmovn_high_s32(vqmovn_s32(parts[2]), parts[3]);
  vst1q_s8(strip, vqmovn_high_s16(vqmovn_s16(low), high));
}

TERND_INLINE Floats add_product(Floats sum, Floats a, Floats b) { return vfmaq_f32(sum, a, b); }
TERND_INLINE Floats subtract_product(Floats sum, Floats a, Floats b) {
  return vfmsq_f32(sum, a, b);
}
TERND_INLINE Floats lesser(Floats a, Floats b) { return vminnmq_f32(a, b); }
TERND_INLINE Floats greater(Floats a, Floats b) { return vmaxnmq_f32(a, b); }
TERND_INLINE Ints nearest_ints(Floats lanes) { return vcvtnq_s32_f32(lanes); }

TERND_INLINE Pairs load_pairs(const float* values) { return load(values); }
TERND_INLINE void store_pairs(float* values, Pairs pairs) { store(values, pairs); }

TERND_INLINE Pairs multiply_pairs(Pairs a, Pairs b) {
  const Pairs crossed = vrev64q_f32(a) * vtrn2q_f32(b, b) * Pairs{-1, 1, -1, 1};
  return add_product(crossed, a, vtrn1q_f32(b, b));
}

TERND_INLINE Bytes shift_down(Bytes bytes, int bits) { return bytes >> bits; }
TERND_INLINE Bytes shift_up(Bytes bytes, int bits) { return bytes << bits; }
TERND_INLINE Bytes load_table(const uint8_t* entries) { return vld1q_u8(entries); }
TERND_INLINE Bytes look_up(Bytes table, Bytes nibbles) { return vqtbl1q_u8(table, nibbles); }

TERND_INLINE Bytes load_nibble_pairs(const void* bytes, int part) {
  return load_vector(static_cast<const uint8_t*>(bytes) + part % 2 * sizeof(Bytes));
}

TERND_INLINE Bytes own_nibbles(Bytes pairs, int part) {
  return part < 2 ? pairs & splat_byte(0x0f) : shift_down(pairs, 4);
}

TERND_INLINE int32_t sum_int8s(const int8_t* integers, int count) {
  int16x8_t sums = vdupq_n_s16(0);
  for (int k = 0; k < count; k += 16) sums = vpadalq_s8(sums, vld1q_s8(integers + k));
  return vaddlvq_s16(sums);
}

TERND_INLINE InputQuad load_input_quad(const int8_t* inputs, int quad) {
  return {vld1q_s8(inputs + quad / 4 * 16), quad % 4};
}

// With the intrinsic, GCC 12 moves a third of the sums from register to register.
template <int kLane>
TERND_INLINE Ints sdot(Ints sums, Bytes weights, int8x16_t quads) {
  asm volatile("sdot %0.4s, %1.16b, %2.4b[%3]" : "+w"(sums) : "w"(weights), "w"(quads), "n"(kLane));
  return sums;
}

TERND_INLINE Ints add_dots(Ints sums, Bytes weights, InputQuad inputs) {
  switch (inputs.lane) {
    case 0: return sdot<0>(sums, weights, inputs.quads);
    case 1: return sdot<1>(sums, weights, inputs.quads);
    case 2: return sdot<2>(sums, weights, inputs.quads);
    default: return sdot<3>(sums, weights, inputs.quads);
  }
}

TERND_INLINE Ints add_signed_dots(Ints sums, Bytes weights, InputQuad inputs) {
  return add_dots(sums, weights, inputs);
}

}  // namespace
}  // namespace ternd::cpu::neon
