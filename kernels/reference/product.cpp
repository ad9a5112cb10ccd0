#include "kernels/reference/product.h"

#include <algorithm>
#include <cmath>

#include "kernels/reference/blocks.h"

namespace ternd::reference {
namespace {

float block_dot(const WeightFormat& format, const Block& block, const int8_t* activations) {
  int32_t scaled_sum = 0;
  int32_t min_sum = 0;
  for (int j = 0; j < format.sub_blocks(); ++j) {
    int32_t products = 0;
    int32_t inputs = 0;
    for (int k = j * format.sub_block_weights; k < (j + 1) * format.sub_block_weights; ++k) {
      products += (format.level(block.codes[k]) - format.code_offset) * activations[k];
      inputs += activations[k];
    }
    scaled_sum += (block.sub_scales[j] - format.sub_scale_offset) * products;
    min_sum += block.sub_mins[j] * inputs;
  }
  const float dot = format.scale_unit * half_to_float(block.scale) * static_cast<float>(scaled_sum);
  if (!format.has_min) return dot;
  return std::fma(half_to_float(block.min), static_cast<float>(min_sum), dot);
}

}  // namespace

float quantize_group(std::span<const float> values, int8_t* integers) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::abs(value));
  const float inverse = largest < kSmallestMagnitude ? 0 : 127 / largest;
  for (const float value : values) *integers++ = static_cast<int8_t>(std::lrint(value * inverse));
  return largest / 127;
}

float quantized_dot(WeightType type, const std::byte* weights, std::span<const int8_t> activations,
                    const float* scales) {
  const WeightFormat& format = weight_format(type);
  Block block{};
  float sum = 0;
  for (size_t b = 0; b < activations.size() / format.block_weights; ++b) {
    decode_block(type, weights + b * format.block_bytes, block);
    const float dot = block_dot(format, block, &activations[b * format.block_weights]);
    sum = std::fma(dot, scales[b], sum);
  }
  return sum;
}

float float_dot(WeightType type, const std::byte* weights, std::span<const float> activations) {
  const int weight_bytes = weight_format(type).block_bytes;
  float sum = 0;
  for (size_t k = 0; k < activations.size(); ++k) {
    sum = std::fma(load_float(type, weights + k * weight_bytes), activations[k], sum);
  }
  return sum;
}

}  // namespace ternd::reference
