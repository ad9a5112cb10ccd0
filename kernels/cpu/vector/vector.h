#pragma once

// This folder is compiled once for each instruction set, into that set's namespace. Nothing inline
// has external linkage, lest the linker hand one set's copy to a caller on another processor.
//
// A set's own vector.h supplies `Floats` and `Ints` of kLanes lanes, `Bytes` with four in each
// lane, and the functions that the compiler's vector operators lack. A strip is 16 lanes, and its
// `part` is one vector. Where a name does not say all:
//
//   add_product, subtract_product   round once
//   lesser, greater (a, b)          b, if a is NaN
//   shift_down, shift_up            bits may cross into the next byte, and want masking
//   load_nibble_pairs, own_nibbles  32 bytes hold a strip, lanes 8 to 15 in their high nibbles
//   Pairs                           at most four complex numbers
//   add_dots                        each lane's four weights times one quad of int8 inputs. The
//                                   weights are int8 if kDotsAreSigned, and otherwise uint8
//   add_signed_dots                 the same for int8 weights, each raised by kSignedDotOffset
//   add_short_dots                  each lane's two int16 weights times its two inputs; x86 only
#if defined(TERND_ISA_AVX2)
#define TERND_ISA avx2
#include "kernels/cpu/avx2/vector.h"
#elif defined(TERND_ISA_AVX_VNNI)
#define TERND_ISA avx_vnni
#include "kernels/cpu/avx_vnni/vector.h"
#elif defined(TERND_ISA_AVX512)
#define TERND_ISA avx512
#include "kernels/cpu/avx512/vector.h"
#elif defined(TERND_ISA_NEON)
#define TERND_ISA neon
#include "kernels/cpu/neon/vector.h"
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/reference/product.h"

namespace ternd::cpu::TERND_ISA {
namespace {

inline constexpr int kStripValues = 16;
inline constexpr int kParts = kStripValues / kLanes;
inline constexpr int kCacheLineBytes = 64;

constexpr int smaller(int a, int b) { return a < b ? a : b; }

// kLocality is __builtin_prefetch's: 3 for L1, and 2 for L2.
template <int kLocality = 3>
TERND_INLINE void prefetch(const std::byte* first, int bytes) {
  TERND_UNROLL
  for (int offset = 0; offset < bytes; offset += kCacheLineBytes)
    __builtin_prefetch(first + offset, 0, kLocality);
}

TERND_INLINE Floats to_floats(Ints lanes) { return __builtin_convertvector(lanes, Floats); }
TERND_INLINE Floats magnitude(Floats lanes) { return Floats(Ints(lanes) & INT32_MAX); }

template <int kStride, typename Vector, size_t... kLane>
TERND_INLINE Vector partners(Vector lanes, std::index_sequence<kLane...> /*indices*/) {
  return __builtin_shufflevector(lanes, lanes, (kLane ^ kStride)...);
}

// Each lane changes places with the one kStride away.
template <int kStride, typename Vector>
TERND_INLINE Vector partners(Vector lanes) {
  return partners<kStride>(lanes, std::make_index_sequence<sizeof lanes / sizeof(float)>());
}

template <int kStride = kLanes / 2>
TERND_INLINE float largest_lane(Floats lanes) {
  if constexpr (kStride == 0) {
    return lanes[0];
  } else {
    return largest_lane<kStride / 2>(greater(lanes, partners<kStride>(lanes)));
  }
}

// Of lane 0 and every kSpacing-th after it.
template <int kSpacing = 1, typename Vector, int kStride = sizeof(Vector) / sizeof(float) / 2>
TERND_INLINE float lane_sum(Vector lanes) {
  if constexpr (kStride < kSpacing) {
    return lanes[0];
  } else {
    return lane_sum<kSpacing, Vector, kStride / 2>(lanes + partners<kStride>(lanes));
  }
}

// e^x to a few units in the last place. It is 0 below -80, which keeps it clear of subnormals.
TERND_INLINE Floats exponential(Floats x) {
  const Floats lowest = splat(-80);
  const Floats clamped = lesser(greater(x, lowest), splat(88));
  const Ints power = nearest_ints(clamped * 1.44269504F);
  // rest = x - power * ln 2, with ln 2 in two parts so that the first product is exact.
  const Floats whole = to_floats(power);
  Floats rest = subtract_product(clamped, whole, splat(0.693359375F));
  rest = subtract_product(rest, whole, splat(-2.12194440e-4F));
  constexpr float kTaylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1, 1};
  Floats series = splat(1.0F / 720);
  TERND_UNROLL
  for (const float term : kTaylor) series = add_product(splat(term), series, rest);
  return Floats((Ints(series) + (power << 23)) & (x >= lowest));
}

// reference::quantize_group, for a multiple of 16 values.
TERND_INLINE float quantize_group(const float* values, int count, int8_t* integers) {
  Floats magnitudes = {};
  for (int k = 0; k < count; k += kLanes) {
    magnitudes = greater(magnitude(load(values + k)), magnitudes);
  }
  const float largest = largest_lane(magnitudes);
  const Floats inverse = splat(largest < reference::kSmallestMagnitude ? 0 : 127 / largest);
  for (int k = 0; k < count; k += kStripValues) {
    Ints parts[kParts];
    TERND_UNROLL
    for (int part = 0; part < kParts; ++part) {
      parts[part] = nearest_ints(load(values + k + part * kLanes) * inverse);
    }
    store_int8s(integers + k, parts);
  }
  return largest / 127;
}

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
