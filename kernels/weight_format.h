#pragma once

#include <cstdint>
#include <string_view>

namespace ternd {

// The values are GGUF's tensor type ids.
enum class WeightType : uint32_t {
  kF32 = 0,
  kF16 = 1,
  kQ4_0 = 2,
  kQ4_1 = 3,
  kQ5_0 = 6,
  kQ5_1 = 7,
  kQ8_0 = 8,
  kQ2_K = 10,
  kQ3_K = 11,
  kQ4_K = 12,
  kQ5_K = 13,
  kQ6_K = 14,
  kBF16 = 30,
};

// All that a kernel knows of a weight type. Weight k of a quantized block, in sub-block j, is
//
//   scale * (sub_scale[j] - sub_scale_offset) * (code[k] - code_offset) + min * sub_min[j]
//
// with f16 `scale` and `min`, and unsigned integers for the rest. In a format with no
// `sub_scale_bits`, a block is one sub-block and both of its factors are 1.
struct WeightFormat {
  WeightType type;
  std::string_view name;
  int block_weights;
  int block_bytes;
  int code_bits = 0;  // 0 for floating-point formats
  int code_offset = 0;
  bool has_min = false;
  int sub_block_weights = block_weights;
  int sub_scale_bits = 0;  // of each sub_scale, and of each sub_min
  int sub_scale_offset = 0;

  constexpr bool is_quantized() const { return code_bits > 0; }
  constexpr int sub_blocks() const { return block_weights / sub_block_weights; }
  constexpr int64_t row_bytes(int64_t columns) const {
    return columns / block_weights * block_bytes;
  }
};

inline constexpr WeightFormat kWeightFormats[] = {
    {WeightType::kF32, "F32", 1, 4},
    {WeightType::kF16, "F16", 1, 2},
    {WeightType::kBF16, "BF16", 1, 2},
    {WeightType::kQ8_0, "Q8_0", 32, 34, 8, 128},
    {WeightType::kQ4_0, "Q4_0", 32, 18, 4, 8},
    {WeightType::kQ4_1, "Q4_1", 32, 20, 4, 0, true},
    {WeightType::kQ5_0, "Q5_0", 32, 22, 5, 16},
    {WeightType::kQ5_1, "Q5_1", 32, 24, 5, 0, true},
    {WeightType::kQ2_K, "Q2_K", 256, 84, 2, 0, true, 16, 4},
    {WeightType::kQ3_K, "Q3_K", 256, 110, 3, 4, false, 16, 6, 32},
    {WeightType::kQ4_K, "Q4_K", 256, 144, 4, 0, true, 32, 6},
    {WeightType::kQ5_K, "Q5_K", 256, 176, 5, 0, true, 32, 6},
    {WeightType::kQ6_K, "Q6_K", 256, 210, 6, 32, false, 16, 8, 128},
};

// Null for a GGUF type id that has no kernels.
constexpr const WeightFormat* find_weight_format(uint32_t type_id) {
  for (const WeightFormat& format : kWeightFormats) {
    if (static_cast<uint32_t>(format.type) == type_id) return &format;
  }
  return nullptr;
}

constexpr const WeightFormat& weight_format(WeightType type) {
  return *find_weight_format(static_cast<uint32_t>(type));
}

}  // namespace ternd
