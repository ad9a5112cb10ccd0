#include "tests/support/tiny_weights.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>

#include "kernels/half.h"

namespace ternd::test {
namespace {

template <typename Value>
void store(std::byte* target, Value value) {
  std::memcpy(target, &value, sizeof value);
}

// Where a block keeps its scale. Its minimum, if it has one, follows.
int scale_offset(WeightType type) {
  switch (type) {
    case WeightType::kQ2_K: return 80;
    case WeightType::kQ3_K: return 108;
    case WeightType::kQ6_K: return 208;
    case WeightType::kPTQ1_0: return 26;
    case WeightType::kTQ1_0: return 52;
    case WeightType::kTQ2_0: return 64;
    default: return 0;
  }
}

// Of a field of uniformly random bits, less an offset.
struct Moments {
  float mean = 1;
  float mean_square = 1;
};

Moments field_moments(int bits, int offset) {
  if (bits == 0) return {};
  const auto values = static_cast<float>(1 << bits);
  const float mean = (values - 1) / 2 - static_cast<float>(offset);
  return {mean, (values * values - 1) / 12 + mean * mean};
}

// Of the weights of random blocks whose scale is 1 and whose minimum centres them.
float unit_deviation(const WeightFormat& format) {
  switch (format.type) {  // whose codes stand for base-3 digits or for entries of a table
    case WeightType::kPTQ1_0:
    case WeightType::kTQ1_0: return 0.82F;
    case WeightType::kQ1_0: return 1;
    case WeightType::kIQ4_NL: return 67;
    case WeightType::kIQ4_XS: return 1250;
    case WeightType::kIQ3_S: return 145;
    case WeightType::kIQ3_XXS: return 150;
    case WeightType::kIQ2_S:
    case WeightType::kIQ2_XS:
    case WeightType::kIQ2_XXS: return 55;
    case WeightType::kIQ1_M:
    case WeightType::kIQ1_S: return 7.2F;
    case WeightType::kMXFP4: return 5.9F;
    default: break;
  }
  const Moments code = field_moments(format.code_bits, format.code_offset);
  const Moments factor = field_moments(format.sub_scale_bits, format.sub_scale_offset);
  float variance = factor.mean_square * code.mean_square;
  if (format.has_min) {
    variance += code.mean * code.mean * (factor.mean_square - 2 * factor.mean * factor.mean);
  }
  return std::sqrt(variance);
}

// MXFP4's scale is a power of two, whose exponent has a bias of 128.
uint8_t nearest_exponent(float scale) {
  return (std::bit_cast<uint32_t>(scale * std::numbers::sqrt2_v<float>) >> 23) + 1;
}

// IQ1_M's scale is the top nibbles of a block's last four 16-bit words.
void store_scattered(Half scale, std::span<std::byte> block) {
  for (size_t at = block.size() - 7; at < block.size(); at += 2, scale >>= 4) {
    block[at] = (block[at] & std::byte{15}) | static_cast<std::byte>(scale << 4);
  }
}

void store_float(WeightType type, float value, std::byte* target) {
  switch (type) {
    case WeightType::kF16: return store(target, float_to_half(value));
    case WeightType::kBF16: return store<BFloat16>(target, std::bit_cast<uint32_t>(value) >> 16);
    default: return store(target, value);
  }
}

}  // namespace

TinyWeights::TinyWeights(uint64_t seed, std::string_view tensor_name) : state_(seed) {
  for (const char letter : tensor_name) {
    state_ += static_cast<uint8_t>(letter);
    next();
  }
}

// The PCG32 generator.
uint32_t TinyWeights::next() {
  state_ = state_ * 6364136223846793005 + 1442695040888963407;
  return std::rotr(static_cast<uint32_t>((state_ ^ (state_ >> 18)) >> 27),
                   static_cast<int>(state_ >> 59));
}

float TinyWeights::uniform(float low, float high) {
  return low + (high - low) * (static_cast<float>(next() >> 8) * 0x1p-24F);
}

// Any bytes are valid codes and factors, so no quantizer is needed and every value gets tested.
void TinyWeights::fill_block(const WeightFormat& format, float scale, std::span<std::byte> block) {
  for (std::byte& byte : block) byte = static_cast<std::byte>(next());
  if (format.type == WeightType::kMXFP4) return store(block.data(), nearest_exponent(scale));
  if (!format.has_min && next() % 2 == 0) scale = -scale;
  if (format.type == WeightType::kIQ1_M) return store_scattered(float_to_half(scale), block);
  std::byte* const target = &block[scale_offset(format.type)];
  store(target, float_to_half(scale));
  if (format.has_min) {
    const float mean = scale * field_moments(format.code_bits, format.code_offset).mean;
    const bool min_is_subtracted = format.sub_scale_bits > 0;
    store(target + sizeof(Half), float_to_half(min_is_subtracted ? mean : -mean));
  }
}

std::vector<std::byte> TinyWeights::centred(WeightType type, int64_t count, float deviation) {
  const WeightFormat& format = weight_format(type);
  const float scale = deviation / unit_deviation(format);
  const float reach = deviation * std::sqrt(3.0F);
  std::vector<std::byte> data(format.row_bytes(count));
  for (size_t offset = 0; offset < data.size(); offset += format.block_bytes) {
    if (format.is_quantized()) {
      fill_block(format, scale * uniform(0.6F, 1.4F),
                 std::span(data).subspan(offset, format.block_bytes));
    } else {
      store_float(type, uniform(-reach, reach), &data[offset]);
    }
  }
  return data;
}

std::vector<std::byte> TinyWeights::gains(int64_t count, float gain, bool either_sign) {
  std::vector<std::byte> data(count * sizeof(float));
  for (size_t offset = 0; offset < data.size(); offset += sizeof(float)) {
    const float value = gain * uniform(0.7F, 1.3F);
    store(&data[offset], either_sign && next() % 2 == 0 ? -value : value);
  }
  return data;
}

std::vector<int32_t> TinyWeights::signs(int64_t count) {
  std::vector<int32_t> values(count);
  for (int32_t& value : values) value = next() % 2 == 0 ? 1 : -1;
  return values;
}

}  // namespace ternd::test
