#include "engine/commands/convert/weight_codec.h"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "kernels/check.h"
#include "kernels/half.h"

namespace ternd::convert {
namespace {

constexpr WeightFormat kQ8 = weight_format(WeightType::kQ8_0);
constexpr float kMaxCode = 127;
constexpr float kMaxHalf = 65504;

// Magnitudes order as their bits do, with NaN on top, and an integer maximum can be vectorised.
float largest_magnitude(std::span<const float> weights) {
  int32_t largest = 0;
  for (const float weight : weights) {
    largest = std::max(largest, std::bit_cast<int32_t>(weight) & INT32_MAX);
  }
  return std::bit_cast<float>(largest);
}

template <auto Widen>
void load_16_bits(const std::byte* bytes, std::span<float> weights) {
  for (size_t i = 0; i < weights.size(); ++i) {
    uint16_t bits;
    std::memcpy(&bits, bytes + i * sizeof bits, sizeof bits);
    weights[i] = Widen(bits);
  }
}

void store_half(float value, std::byte* bytes) {
  const Half half = float_to_half(value);
  std::memcpy(bytes, &half, sizeof half);
}

// Gives what std::round gives, but that is a library call on the baseline instruction set.
int round_half_away(float value) {
  constexpr float kJustUnderHalf = 0x1.fffffep-2F;
  return static_cast<int>(value + std::copysign(kJustUnderHalf, value));
}

// A block is an f16 scale, then 32 signed bytes.
void store_q8_block(const float* weights, std::byte* block) {
  const float scale = largest_magnitude({weights, kQ8.block_weights}) / kMaxCode;
  const float inverse = scale < FLT_MIN ? 0 : 1 / scale;
  int8_t codes[kQ8.block_weights];
  for (int i = 0; i < kQ8.block_weights; ++i) {
    codes[i] = static_cast<int8_t>(round_half_away(weights[i] * inverse));
  }
  store_half(scale, block);
  std::memcpy(block + sizeof(Half), codes, sizeof codes);
}

}  // namespace

void load_weights(WeightType type, const std::byte* bytes, std::span<float> weights) {
  if (type == WeightType::kBF16) return load_16_bits<bfloat16_to_float>(bytes, weights);
  if (type == WeightType::kF16) return load_16_bits<half_to_float>(bytes, weights);
  TERND_CHECK(type == WeightType::kF32);
  std::memcpy(weights.data(), bytes, weights.size_bytes());
}

bool weights_fit(WeightType type, std::span<const float> weights) {
  const float largest = largest_magnitude(weights);
  if (type == WeightType::kF32) return std::isfinite(largest);
  return largest <= (type == WeightType::kQ8_0 ? kMaxHalf * kMaxCode : kMaxHalf);
}

void store_weights(WeightType type, std::span<const float> weights, std::byte* bytes) {
  if (type == WeightType::kQ8_0) {
    for (size_t i = 0; i < weights.size(); i += kQ8.block_weights, bytes += kQ8.block_bytes) {
      store_q8_block(&weights[i], bytes);
    }
  } else if (type == WeightType::kF16) {
    for (size_t i = 0; i < weights.size(); ++i) store_half(weights[i], bytes + i * sizeof(Half));
  } else {
    TERND_CHECK(type == WeightType::kF32);
    std::memcpy(bytes, weights.data(), weights.size_bytes());
  }
}

}  // namespace ternd::convert
