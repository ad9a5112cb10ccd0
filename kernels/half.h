#pragma once

#include <bit>
#include <cstdint>

namespace ternd {

// IEEE binary16, and the upper half of a binary32, as their bits.
using Half = uint16_t;
using BFloat16 = uint16_t;

inline float half_to_float(Half half) {
  const uint32_t sign = uint32_t{half & 0x8000U} << 16;
  const uint32_t magnitude = uint32_t{half & 0x7fffU} << 13;
  if ((half & 0x7c00) == 0x7c00) return std::bit_cast<float>(sign | magnitude | 0x7f800000);
  // The product moves the exponent's bias from 15 to 127, and normalises subnormals.
  const float value = std::bit_cast<float>(magnitude) * 0x1p112F;
  return std::bit_cast<float>(sign | std::bit_cast<uint32_t>(value));
}

// Rounds to nearest, ties to even.
inline Half float_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = (bits >> 16) & 0x8000;
  const uint32_t magnitude = bits & 0x7fffffff;
  if (magnitude > 0x7f800000) return sign | 0x7e00;
  if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) return sign | 0x7c00;
  if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
    // Beside 0.5 a float's last bit is worth 2^-24, a subnormal half's step.
    const float shifted = std::bit_cast<float>(magnitude) + 0.5F;
    return sign | (std::bit_cast<uint32_t>(shifted) - std::bit_cast<uint32_t>(0.5F));
  }
  const uint32_t rounded = magnitude + 0xfff + ((magnitude >> 13) & 1);
  return sign | ((rounded - (112U << 23)) >> 13);
}

inline float bfloat16_to_float(BFloat16 value) {
  return std::bit_cast<float>(uint32_t{value} << 16);
}

}  // namespace ternd
