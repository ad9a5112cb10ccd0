#include "kernels/reference/blocks.h"

#include <cstring>

#include "kernels/check.h"

namespace ternd::reference {
namespace {

template <typename Value>
Value load(const void* bytes) {
  Value value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// GGUF's one way to pack small fields: each run of `Run` bytes holds `Run` values in its lowest
// `Bits` bits, the next `Run` values in the bits above, and so on. They are added at bit `shift`.
template <int Count, int Bits, int Run>
void add_fields(const uint8_t* __restrict bytes, int shift, uint8_t* __restrict values) {
  constexpr int kFieldsPerByte = 8 / Bits;
  for (int first = 0; first < Count; first += Run) {
    const uint8_t* run = bytes + first / Run / kFieldsPerByte * Run;
    const int position = first / Run % kFieldsPerByte * Bits;
    for (int i = 0; i < Run; ++i) {
      values[first + i] |= ((run[i] >> position) & ((1 << Bits) - 1)) << shift;
    }
  }
}

// Q4_0, Q4_1, Q5_0 and Q5_1: scale, [min], [32 fifth bits], 32 nibbles.
void decode_small_block(const WeightFormat& format, const uint8_t* bytes, Block& block) {
  bytes += (format.has_min ? 2 : 1) * sizeof(Half);
  std::memset(block.codes, 0, 32);
  if (format.code_bits == 5) {
    add_fields<32, 1, 1>(bytes, 4, block.codes);
    bytes += 4;
  }
  add_fields<32, 4, 16>(bytes, 0, block.codes);
}

void decode_q8_0(const uint8_t* __restrict bytes, Block& __restrict block) {
  for (int k = 0; k < 32; ++k) block.codes[k] = bytes[2 + k] ^ 0x80;
}

void decode_q2_k(const uint8_t* bytes, Block& block) {
  for (int j = 0; j < 16; ++j) {
    block.sub_scales[j] = bytes[j] & 15;
    block.sub_mins[j] = bytes[j] >> 4;
  }
  add_fields<256, 2, 32>(bytes + 16, 0, block.codes);
}

void decode_q3_k(const uint8_t* bytes, Block& block) {
  add_fields<256, 1, 32>(bytes, 2, block.codes);
  add_fields<256, 2, 32>(bytes + 32, 0, block.codes);
  add_fields<16, 4, 8>(bytes + 96, 0, block.sub_scales);
  add_fields<16, 2, 4>(bytes + 104, 4, block.sub_scales);
}

// Q4_K and Q5_K: scale, min, 12 bytes of 6-bit factors, [256 fifth bits], 256 nibbles.
void decode_q4_k_or_q5_k(const WeightFormat& format, const uint8_t* bytes, Block& block) {
  const uint8_t* factors = bytes + 4;
  for (int j = 0; j < 4; ++j) {
    block.sub_scales[j] = factors[j] & 63;
    block.sub_mins[j] = factors[4 + j] & 63;
    block.sub_scales[4 + j] = (factors[8 + j] & 15) | (factors[j] >> 6 << 4);
    block.sub_mins[4 + j] = (factors[8 + j] >> 4) | (factors[4 + j] >> 6 << 4);
  }
  bytes += 16;
  if (format.code_bits == 5) {
    add_fields<256, 1, 32>(bytes, 4, block.codes);
    bytes += 32;
  }
  add_fields<256, 4, 32>(bytes, 0, block.codes);
}

void decode_q6_k(const uint8_t* bytes, Block& block) {
  add_fields<256, 4, 64>(bytes, 0, block.codes);
  add_fields<256, 2, 32>(bytes + 128, 4, block.codes);
  for (int j = 0; j < 16; ++j) block.sub_scales[j] = bytes[192 + j] ^ 0x80;
}

}  // namespace

float load_float(WeightType type, const std::byte* bytes) {
  if (type == WeightType::kF32) return load<float>(bytes);
  const auto bits = load<uint16_t>(bytes);
  return type == WeightType::kF16 ? half_to_float(bits) : bfloat16_to_float(bits);
}

int scale_offset(WeightType type) {
  switch (type) {
    case WeightType::kQ2_K: return 80;
    case WeightType::kQ3_K: return 108;
    case WeightType::kQ6_K: return 208;
    default: return 0;
  }
}

bool is_finite(WeightType type, std::span<const std::byte> blocks) {
  const WeightFormat& format = weight_format(type);
  // In every format, the 16 bits at this offset hold an exponent, which is all ones if not finite.
  const int offset = type == WeightType::kF32 ? 2 : scale_offset(type);
  const uint16_t exponent = type == WeightType::kF32 || type == WeightType::kBF16 ? 0x7f80 : 0x7c00;
  const int min_offset = format.has_min ? sizeof(Half) : 0;
  bool finite = true;
  for (size_t at = offset; at < blocks.size(); at += format.block_bytes) {
    finite &= (load<uint16_t>(&blocks[at]) & exponent) != exponent;
    finite &= (load<uint16_t>(&blocks[at + min_offset]) & exponent) != exponent;
  }
  return finite;
}

void decode_block(WeightType type, const std::byte* bytes, Block& block) {
  const WeightFormat& format = weight_format(type);
  const auto* data = reinterpret_cast<const uint8_t*>(bytes);
  if (format.sub_scale_bits > 0) {
    block = {};
  } else {
    block.sub_scales[0] = block.sub_mins[0] = 1;
  }
  const std::byte* scale = bytes + scale_offset(type);
  block.scale = load<Half>(scale);
  // K-quants store a min that is to be subtracted.
  const Half sign = format.sub_scale_bits > 0 ? 0x8000 : 0;
  block.min = format.has_min ? load<Half>(scale + sizeof(Half)) ^ sign : 0;
  switch (type) {
    case WeightType::kQ4_0:
    case WeightType::kQ4_1:
    case WeightType::kQ5_0:
    case WeightType::kQ5_1: return decode_small_block(format, data, block);
    case WeightType::kQ8_0: return decode_q8_0(data, block);
    case WeightType::kQ2_K: return decode_q2_k(data, block);
    case WeightType::kQ3_K: return decode_q3_k(data, block);
    case WeightType::kQ4_K:
    case WeightType::kQ5_K: return decode_q4_k_or_q5_k(format, data, block);
    case WeightType::kQ6_K: return decode_q6_k(data, block);
    default: TERND_CHECK(format.is_quantized());
  }
}

void dequantize_block(const WeightFormat& format, const Block& block, float* weights) {
  for (int j = 0; j < format.sub_blocks(); ++j) {
    const float scale = half_to_float(block.scale) *
                        static_cast<float>(block.sub_scales[j] - format.sub_scale_offset);
    const float min = half_to_float(block.min) * static_cast<float>(block.sub_mins[j]);
    for (int k = j * format.sub_block_weights; k < (j + 1) * format.sub_block_weights; ++k) {
      weights[k] = scale * static_cast<float>(block.codes[k] - format.code_offset) + min;
    }
  }
}

void dequantize(WeightType type, const std::byte* bytes, std::span<float> weights) {
  const WeightFormat& format = weight_format(type);
  Block block{};
  for (size_t k = 0; k < weights.size(); k += format.block_weights, bytes += format.block_bytes) {
    if (format.is_quantized()) {
      decode_block(type, bytes, block);
      dequantize_block(format, block, &weights[k]);
    } else {
      weights[k] = load_float(type, bytes);
    }
  }
}

}  // namespace ternd::reference
