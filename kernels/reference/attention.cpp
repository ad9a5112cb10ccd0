#include "kernels/reference/attention.h"

#include <algorithm>
#include <cmath>

#include "kernels/half.h"
#include "kernels/kv_layout.h"
#include "kernels/reference/product.h"

namespace ternd::reference {
namespace {

ptrdiff_t scales_offset(int head_size, int slot) {
  return kPageTokens * head_size +
         ptrdiff_t{sizeof(Half)} * slot * divide_up(head_size, kCacheGroupValues);
}

Half to_finite_half(float value) {
  return float_to_half(std::clamp(value, -kLargestCached, kLargestCached));
}

}  // namespace

void store_head(CacheType type, const float* head, int head_size, int slot, std::byte* tile) {
  if (type == CacheType::kF16) {
    std::transform(head, head + head_size, reinterpret_cast<Half*>(tile) + slot * head_size,
                   to_finite_half);
    return;
  }
  auto* integers = reinterpret_cast<int8_t*>(tile) + slot * head_size;
  auto* scales = reinterpret_cast<Half*>(tile + scales_offset(head_size, slot));
  for (int k = 0; k < head_size; k += kCacheGroupValues) {
    const std::span group(head + k, std::min(kCacheGroupValues, head_size - k));
    *scales++ = to_finite_half(quantize_group(group, integers + k));
  }
}

void load_head(CacheType type, const std::byte* tile, int head_size, int slot, float* head) {
  if (type == CacheType::kF16) {
    const Half* halves = reinterpret_cast<const Half*>(tile) + slot * head_size;
    std::transform(halves, halves + head_size, head, half_to_float);
    return;
  }
  const auto* integers = reinterpret_cast<const int8_t*>(tile) + slot * head_size;
  const auto* scales = reinterpret_cast<const Half*>(tile + scales_offset(head_size, slot));
  for (int k = 0; k < head_size; ++k) {
    head[k] = static_cast<float>(integers[k]) * half_to_float(scales[k / kCacheGroupValues]);
  }
}

RunningSoftmax::RunningSoftmax(std::span<float> output) : output_(output) {
  std::fill(output.begin(), output.end(), 0.0F);
}

void RunningSoftmax::add_key(const float* query, const float* key, const float* value) {
  float score = 0;
  for (size_t k = 0; k < output_.size(); ++k) score += query[k] * key[k];
  merge(score, 1, value);
}

void RunningSoftmax::merge(float maximum, float total, const float* output) {
  if (total == 0) return;
  const float joint_maximum = std::max(maximum_, maximum);
  const float own_weight = std::exp(maximum_ - joint_maximum);
  const float other_weight = std::exp(maximum - joint_maximum);
  for (size_t k = 0; k < output_.size(); ++k) {
    output_[k] = output_[k] * own_weight + output[k] * other_weight;
  }
  total_ = total_ * own_weight + total * other_weight;
  maximum_ = joint_maximum;
}

void RunningSoftmax::divide() {
  const float inverse = 1 / total_;
  for (float& value : output_) value *= inverse;
}

}  // namespace ternd::reference
