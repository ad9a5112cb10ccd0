#pragma once

#include <cstdint>
#include <span>

#include "kernels/half.h"
#include "kernels/types.h"

// A turbo cache holds each head rotated, as one f16 scale and a code of 2, 3, 4 or 8 bits a value.
namespace ternd::turbo {

// A query reads its own page, and its sequence's first tokens, from copies with this many bits.
inline constexpr int kPreciseBits = 8;
inline constexpr int kSinkTokens = 16;

// What codes stand for: the Lloyd-Max levels of a Gaussian, scaled to integers so that every device
// can use its byte products. An 8-bit code is its own level.
inline constexpr int kLargestLevel = 63;
inline constexpr int8_t kLevels2[] = {-63, -19, 19, 63};
inline constexpr int8_t kLevels3[] = {-63, -39, -22, -7, 7, 22, 39, 63};
inline constexpr int8_t kLevels4[] = {-63, -48, -37, -29, -22, -15, -9, -3,
                                      3,   9,   15,  22,  29,  37,  48, 63};

constexpr std::span<const int8_t> levels_of(int bits) {
  if (bits == 2) return kLevels2;
  if (bits == 3) return kLevels3;
  return kLevels4;
}

// The largest Lloyd-Max level, in standard deviations.
constexpr float largest_deviation(int bits) {
  return bits == 2 ? 1.510418F : bits == 3 ? 2.151946F : 2.732590F;
}

// A value is level * |scale| * kScaleUnit, which keeps a small head's scale a normal f16.
// A scale's sign is no part of it: a key that still has its bias is marked by a negative one.
inline constexpr float kScaleUnit = 1.0F / 64;

// A strip is one head's keys, or values, for this many tokens.
inline constexpr int kStripTokens = 16;
inline constexpr int kStripScaleBytes = kStripTokens * sizeof(Half);

constexpr int64_t strip_bytes(int bits, int head_size) {
  return kStripScaleBytes + kStripTokens * head_size * bits / 8;
}

constexpr int64_t tile_bytes(int bits, int head_size) {
  return kPageTokens / kStripTokens * strip_bytes(bits, head_size);
}

}  // namespace ternd::turbo
