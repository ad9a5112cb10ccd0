#include "kernels/reference/blocks.h"

#include <array>
#include <bit>
#include <cstring>

#include "kernels/check.h"
#include "kernels/reference/codebooks.h"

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
#pragma GCC unroll 1  // unrolled first, a short run would stay scalar
    for (int i = 0; i < Run; ++i) {
      values[first + i] |= ((run[i] >> position) & ((1 << Bits) - 1)) << shift;
    }
  }
}

// The other way: neighbouring values share a byte, the lowest bits first.
template <int Count, int Bits>
void split_bytes(const uint8_t* __restrict bytes, uint8_t* __restrict values) {
  constexpr int kFieldsPerByte = 8 / Bits;
  static constexpr auto kFields = [] {
    std::array<std::array<uint8_t, kFieldsPerByte>, 256> fields{};
    for (int byte = 0; byte < 256; ++byte) {
      for (int i = 0; i < kFieldsPerByte; ++i) fields[byte][i] = (byte >> (i * Bits)) % (1 << Bits);
    }
    return fields;
  }();
  for (int i = 0; i < Count / kFieldsPerByte; ++i) {
    std::memcpy(values + i * kFieldsPerByte, kFields[bytes[i]].data(), kFieldsPerByte);
  }
}

// Each of `Run` bytes is a fraction of 256, whose leading base-3 digits are values `Run` apart.
template <int Run, int Digits>
void split_trits(const uint8_t* __restrict bytes, uint8_t* __restrict values) {
  uint8_t fractions[Run];
  std::memcpy(fractions, bytes, Run);
  for (int digit = 0; digit < Digits; ++digit) {
#pragma GCC unroll 1
    for (int i = 0; i < Run; ++i) {
      const uint16_t tripled = 3 * fractions[i];
      values[digit * Run + i] = tripled >> 8;
      fractions[i] = tripled & 255;
    }
  }
}

// Blocks of 32: `FactorBytes` of scale and min, [32 fifth bits], 32 nibbles.
template <int FactorBytes, int CodeBits>
void decode_small_block(const uint8_t* bytes, Block& block) {
  bytes += FactorBytes;
  std::memset(block.codes, 0, 32);
  if constexpr (CodeBits == 5) {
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
template <int CodeBits>
void decode_q4_k_or_q5_k(const uint8_t* bytes, Block& block) {
  const uint8_t* factors = bytes + 4;
  for (int j = 0; j < 4; ++j) {
    block.sub_scales[j] = factors[j] & 63;
    block.sub_mins[j] = factors[4 + j] & 63;
    block.sub_scales[4 + j] = (factors[8 + j] & 15) | (factors[j] >> 6 << 4);
    block.sub_mins[4 + j] = (factors[8 + j] >> 4) | (factors[4 + j] >> 6 << 4);
  }
  bytes += 16;
  if constexpr (CodeBits == 5) {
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

// PQ2_0, Q2_0 and Q1_0: scale, codes in order.
template <int Count, int Bits>
void decode_in_order(const uint8_t* bytes, Block& block) {
  split_bytes<Count, Bits>(bytes + 2, block.codes);
}

// PTQ1_0 and TQ1_0: two runs of five digits a byte, a short one of four, scale.
template <int Count>
void decode_base_3(const uint8_t* bytes, Block& block) {
  constexpr int kRun = Count / 8;
  split_trits<kRun, 5>(bytes, block.codes);
  split_trits<kRun / 2, 5>(bytes + kRun, block.codes + 5 * kRun);
  split_trits<kRun / 8, 4>(bytes + kRun * 3 / 2, block.codes + 5 * kRun * 3 / 2);
}

void decode_tq2_0(const uint8_t* bytes, Block& block) {
  std::memset(block.codes, 0, 256);
  add_fields<256, 2, 32>(bytes, 0, block.codes);
}

void decode_iq4_xs(const uint8_t* bytes, Block& block) {
  add_fields<8, 2, 1>(bytes + 2, 4, block.sub_scales);
  add_fields<8, 4, 1>(bytes + 4, 0, block.sub_scales);
  add_fields<256, 4, 16>(bytes + 8, 0, block.codes);
}

// Each byte of the result is 1 if that bit of `bits` is set.
uint64_t spread_bits(uint8_t bits) {
  // Byte k keeps bit k, which the sum then carries to the byte's top.
  const uint64_t own_bits = (bits * uint64_t{0x0101010101010101}) & 0x8040201008040201;
  return (own_bits + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
}

// An eighth sign makes the number of negated weights even.
uint8_t complete_signs(uint32_t signs) {
  return (signs & 127) | (std::popcount(signs & 127) & 1) << 7;
}

// Group g is weights 8g to 8g + 7. These two make its codes from its entries and its top bits.
void set_iq3_group(const uint16_t* codebook, int g, int first, int second, uint8_t top_bits,
                   Block& block) {
  block.indices[2 * g] = first;
  block.indices[2 * g + 1] = second;
  uint64_t ranks = codebook[first] | uint64_t{codebook[second]} << 32;
  ranks = (ranks | ranks << 8) & 0x00ff00ff00ff00ff;
  ranks = (ranks | ranks << 4) & 0x0f0f0f0f0f0f0f0f;
  const uint64_t codes = ranks | spread_bits(top_bits) << 3;
  std::memcpy(block.codes + 8 * g, &codes, sizeof codes);
}

void set_group(const uint16_t* codebook, int g, int index, uint8_t top_bits, Block& block) {
  block.indices[g] = index;
  uint64_t ranks = codebook[index];
  ranks = (ranks | ranks << 24) & 0x000000ff000000ff;
  ranks = (ranks | ranks << 12) & 0x000f000f000f000f;
  ranks = (ranks | ranks << 6) & 0x0303030303030303;
  const uint64_t codes = ranks | spread_bits(top_bits) << 2;
  std::memcpy(block.codes + 8 * g, &codes, sizeof codes);
}

// Each nibble s stands for the sub-scale 2s + 1.
template <int Count>
void set_odd_sub_scales(const uint8_t* nibbles, Block& block) {
  std::memset(block.sub_scales, 1, Count);
  add_fields<Count, 4, 1>(nibbles, 1, block.sub_scales);
}

// Scale, 64 indices, their ninth bits, 256 signs, 8 nibbles of sub-scales.
void decode_iq3_s(const uint8_t* bytes, Block& block) {
  const auto index = [&](int i) {
    return bytes[2 + i] | ((bytes[66 + i / 8] >> (i % 8)) & 1) << 8;
  };
  for (int g = 0; g < 32; ++g) {
    set_iq3_group(kIQ3SCodebook, g, index(2 * g), index(2 * g + 1), bytes[74 + g], block);
  }
  set_odd_sub_scales<8>(bytes + 106, block);
}

// Scale, 64 indices, and for each sub-block a word of 4 times 7 signs and a sub-scale.
void decode_iq3_xxs(const uint8_t* bytes, Block& block) {
  for (int j = 0; j < 8; ++j) {
    auto word = load<uint32_t>(bytes + 66 + 4 * j);
    for (int g = 4 * j; g < 4 * (j + 1); ++g, word >>= 7) {
      set_iq3_group(kIQ3XXSCodebook, g, bytes[2 + 2 * g], bytes[3 + 2 * g], complete_signs(word),
                    block);
    }
    block.sub_scales[j] = 1 + 2 * word;
  }
}

// Scale, 32 indices, 256 signs, two more bits of each index, 16 nibbles of sub-scales.
void decode_iq2_s(const uint8_t* bytes, Block& block) {
  for (int g = 0; g < 32; ++g) {
    const int high = bytes[66 + g / 4] >> (g % 4 * 2) & 3;
    set_group(kIQ2SCodebook, g, bytes[2 + g] | high << 8, bytes[34 + g], block);
  }
  set_odd_sub_scales<16>(bytes + 74, block);
}

// Scale, 32 times an index of 9 bits and 7 signs, 16 nibbles of sub-scales.
void decode_iq2_xs(const uint8_t* bytes, Block& block) {
  for (int g = 0; g < 32; ++g) {
    const auto both = load<uint16_t>(bytes + 2 + 2 * g);
    set_group(kIQ2XSCodebook, g, both & 511, complete_signs(both >> 9), block);
  }
  set_odd_sub_scales<16>(bytes + 66, block);
}

// Scale, and for each sub-block 4 indices and a word of 4 times 7 signs and a sub-scale.
void decode_iq2_xxs(const uint8_t* bytes, Block& block) {
  for (int j = 0; j < 8; ++j) {
    auto word = load<uint32_t>(bytes + 6 + 8 * j);
    for (int i = 0; i < 4; ++i, word >>= 7) {
      set_group(kIQ2XXSCodebook, 4 * j + i, bytes[2 + 8 * j + i], complete_signs(word), block);
    }
    block.sub_scales[j] = 1 + 2 * word;
  }
}

// 32 indices; a nibble for each, with three more bits and the shift; and four times 16 bits, which
// are 4 sub-scales of 3 bits and a nibble of the scale.
void decode_iq1_m(const uint8_t* bytes, Block& block) {
  for (int g = 0; g < 32; ++g) {
    const int nibble = bytes[32 + g / 2] >> (g % 2 * 4) & 15;
    set_group(kIQ1Codebook, g, bytes[g] | (nibble & 7) << 8, nibble < 8 ? 0 : 255, block);
  }
  for (int j = 0; j < 16; ++j) {
    block.sub_scales[j] = 1 + 2 * (load<uint16_t>(bytes + 48 + j / 4 * 2) >> (j % 4 * 3) & 7);
  }
}

// Scale, 32 indices, and for each sub-block 16 bits: three more of 4 indices, a sub-scale of 3 bits
// and the shift.
void decode_iq1_s(const uint8_t* bytes, Block& block) {
  for (int j = 0; j < 8; ++j) {
    uint32_t bits = load<uint16_t>(bytes + 34 + 2 * j);
    const uint8_t shifts = bits < 0x8000 ? 0 : 255;
    for (int g = 4 * j; g < 4 * (j + 1); ++g, bits >>= 3) {
      set_group(kIQ1Codebook, g, bytes[2 + g] | (bits & 7) << 8, shifts, block);
    }
    block.sub_scales[j] = 1 + 2 * (bits & 7);
  }
}

// MXFP4 has one byte e that means 2^(e - 128): half of the float whose exponent bits are e.
Half load_factor(WeightType type, const std::byte* bytes) {
  if (type == WeightType::kMXFP4) {
    return float_to_half(0.5F * std::bit_cast<float>(std::to_integer<uint32_t>(*bytes) << 23));
  }
  if (type != WeightType::kIQ1_M) return load<Half>(bytes);
  Half scale = 0;
  for (int i = 0; i < 4; ++i) scale |= load<uint16_t>(bytes + 2 * i) >> 12 << (4 * i);
  return scale;
}

// How GGUF stores a quantized type.
struct Layout {
  const WeightFormat* format = nullptr;
  int scale_offset = 0;
  void (*decode_fields)(const uint8_t* bytes, Block& block) = nullptr;  // all but scale and min
};

// This table is indexed by type id, because a model has hundreds of millions of blocks.
constexpr auto kLayouts = [] {
  using enum WeightType;
  std::array<Layout, static_cast<size_t>(kPTQ1_0) + 1> layouts{};
  const auto add = [&](WeightType type, int scale_offset, decltype(Layout::decode_fields) decode) {
    layouts[static_cast<size_t>(type)] = {&weight_format(type), scale_offset, decode};
  };
  add(kQ8_0, 0, decode_q8_0);
  add(kQ4_0, 0, decode_small_block<2, 4>);
  add(kQ4_1, 0, decode_small_block<4, 4>);
  add(kQ5_0, 0, decode_small_block<2, 5>);
  add(kQ5_1, 0, decode_small_block<4, 5>);
  add(kQ2_K, 80, decode_q2_k);
  add(kQ3_K, 108, decode_q3_k);
  add(kQ4_K, 0, decode_q4_k_or_q5_k<4>);
  add(kQ5_K, 0, decode_q4_k_or_q5_k<5>);
  add(kQ6_K, 208, decode_q6_k);
  add(kPQ2_0, 0, decode_in_order<128, 2>);
  add(kPTQ1_0, 26, decode_base_3<128>);
  add(kQ2_0, 0, decode_in_order<64, 2>);
  add(kTQ1_0, 52, decode_base_3<256>);
  add(kTQ2_0, 64, decode_tq2_0);
  add(kQ1_0, 0, decode_in_order<128, 1>);
  add(kIQ4_NL, 0, decode_small_block<2, 4>);
  add(kIQ4_XS, 0, decode_iq4_xs);
  add(kIQ3_S, 0, decode_iq3_s);
  add(kIQ3_XXS, 0, decode_iq3_xxs);
  add(kIQ2_S, 0, decode_iq2_s);
  add(kIQ2_XS, 0, decode_iq2_xs);
  add(kIQ2_XXS, 0, decode_iq2_xxs);
  add(kIQ1_M, 48, decode_iq1_m);
  add(kIQ1_S, 0, decode_iq1_s);
  add(kMXFP4, 0, decode_small_block<1, 4>);
  return layouts;
}();

const Layout& layout_of(WeightType type) { return kLayouts.at(static_cast<size_t>(type)); }

}  // namespace

float load_float(WeightType type, const std::byte* bytes) {
  if (type == WeightType::kF32) return load<float>(bytes);
  const auto bits = load<uint16_t>(bytes);
  return type == WeightType::kF16 ? half_to_float(bits) : bfloat16_to_float(bits);
}

void store_factors(WeightType type, Half scale, Half min, std::byte* block) {
  std::byte* place = block + layout_of(type).scale_offset;
  if (type != WeightType::kIQ1_M) {
    const Half factors[] = {scale, min};
    std::memcpy(place, factors, (weight_format(type).has_min ? 2 : 1) * sizeof(Half));
    return;
  }
  for (int i = 0; i < 4; ++i) {
    std::byte& top = place[2 * i + 1];
    top = (top & std::byte{15}) | static_cast<std::byte>(scale >> (4 * i) << 4);
  }
}

bool is_finite(WeightType type, std::span<const std::byte> blocks) {
  const WeightFormat& format = weight_format(type);
  // In every format, the 16 bits at this offset hold an exponent, which is all ones if not finite.
  const int offset = type == WeightType::kF32 ? 2 : layout_of(type).scale_offset;
  const uint16_t exponent = type == WeightType::kF32 || type == WeightType::kBF16 ? 0x7f80 : 0x7c00;
  const int min_offset = format.has_min ? sizeof(Half) : 0;
  bool finite = true;
  for (size_t at = offset; at < blocks.size(); at += format.block_bytes) {
    finite &= (load_factor(type, &blocks[at]) & exponent) != exponent;
    finite &= (load_factor(type, &blocks[at + min_offset]) & exponent) != exponent;
  }
  return finite;
}

void decode_block(WeightType type, const std::byte* bytes, Block& block) {
  const Layout& layout = layout_of(type);
  TERND_CHECK(layout.format != nullptr);
  const WeightFormat& format = *layout.format;
  if (format.sub_scale_bits > 0) {
    block = {};
  } else {
    block.sub_scales[0] = block.sub_mins[0] = 1;
  }
  const std::byte* scale = bytes + layout.scale_offset;
  block.scale = load_factor(type, scale);
  // K-quants store a min that is to be subtracted.
  const Half sign = format.sub_scale_bits > 0 ? 0x8000 : 0;
  block.min = format.has_min ? load<Half>(scale + sizeof(Half)) ^ sign : 0;
  layout.decode_fields(reinterpret_cast<const uint8_t*>(bytes), block);
}

void dequantize_block(const WeightFormat& format, const Block& block, float* weights) {
  for (int j = 0; j < format.sub_blocks(); ++j) {
    const float scale = format.scale_unit * half_to_float(block.scale) *
                        static_cast<float>(block.sub_scales[j] - format.sub_scale_offset);
    const float min = half_to_float(block.min) * static_cast<float>(block.sub_mins[j]);
    for (int k = j * format.sub_block_weights; k < (j + 1) * format.sub_block_weights; ++k) {
      weights[k] =
          scale * static_cast<float>(format.level(block.codes[k]) - format.code_offset) + min;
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
