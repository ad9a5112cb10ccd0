#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/half.h"
#include "kernels/weight_format.h"

namespace ternd::reference {

// One quantized block with its bit packing undone; WeightFormat says what the fields mean.
struct Block {
  Half scale;
  Half min;
  uint8_t sub_scales[16];
  uint8_t sub_mins[16];
  uint8_t codes[256];
  uint16_t indices[64];  // of the codebook's entries that the codes came from, if there is one
};

// One weight of a floating-point type.
float load_float(WeightType type, const std::byte* bytes);

// Writes the scale, and the min if there is one, of a block as GGUF stores it. This is not for
// MXFP4, whose scale is a one-byte exponent that `decode_block` rounds to f16.
void store_factors(WeightType type, Half scale, Half min, std::byte* block);

// False if a block's scale or min, or a floating-point weight, is infinite or NaN. An MXFP4 scale
// above f16's range counts as infinite.
bool is_finite(WeightType type, std::span<const std::byte> blocks);

// `bytes` is one block as GGUF stores it.
void decode_block(WeightType type, const std::byte* bytes, Block& block);

void dequantize_block(const WeightFormat& format, const Block& block, float* weights);

// `bytes` holds `weights.size()` weights of any type, as GGUF stores them.
void dequantize(WeightType type, const std::byte* bytes, std::span<float> weights);

}  // namespace ternd::reference
