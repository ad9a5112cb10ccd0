#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/product/operands.h"

// Reading weights, and writing their products. Where a layout and a slice are constants, all
// but a few shifts and masks fold away.
namespace ternd::cuda {

template <typename T>
__device__ __forceinline__ const T& read_as(const std::byte* bytes) {
  return *reinterpret_cast<const T*>(bytes);
}

template <typename T>
__device__ __forceinline__ T* pointer_to(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

// In each byte, the field of the slice moves to bit `to`.
__device__ __forceinline__ uint32_t move_fields(uint32_t word, int bits, int slice, int to) {
  const int from = slice * bits % 8;
  const uint32_t moved = to >= from ? word << (to - from) : word >> (from - to);
  return moved & (((1U << bits) - 1) << to) * kEachByte;
}

// The levels of the four lowest nibbles.
__device__ __forceinline__ uint32_t look_up(const Codec& codec, uint32_t nibbles) {
  const uint32_t index = nibbles & 0x7777;
  return permute_bytes(permute_bytes(codec.levels[0], codec.levels[1], index),
                       permute_bytes(codec.levels[2], codec.levels[3], index),
                       0x3210 | (nibbles >> 1 & 0x4444));
}

// Four int8 operands of a slice, from a word of the chunks that hold its low and its high bits.
__device__ __forceinline__ uint32_t unpack(const Layout& layout, const Codec& codec, uint32_t low,
                                           uint32_t high, int slice) {
  if (layout.looks_up) {
    return permute_bytes(look_up(codec, low), look_up(codec, low >> 16),
                         slice % 2 == 0 ? 0x6420 : 0x7531);
  }
  const int shift = layout.operand_shift();
  const uint32_t operands = move_fields(low, layout.low_bits(), slice, shift);
  if (layout.code_bits == 1) return operands | 0x40 * kEachByte;
  if (layout.high_bits() == 0) return operands;
  return operands | move_fields(high, layout.high_bits(), slice, shift + layout.low_bits());
}

// Where in a record a row's 16 bytes for a slice are.
__device__ __forceinline__ int low_place(const Layout& layout, int row, int slice) {
  return slice * layout.low_bits() / 8 * kChunkBytes + 16 * row;
}

__device__ __forceinline__ int high_place(const Layout& layout, int row, int slice) {
  return layout.high_offset() + slice * layout.high_bits() / 8 * kChunkBytes + 16 * row;
}

// Word t of each.
__device__ __forceinline__ uint32_t read_low(const Layout& layout, const std::byte* record, int row,
                                             int slice, int t) {
  return read_as<uint32_t>(record + low_place(layout, row, slice) + 4 * t);
}

__device__ __forceinline__ uint32_t read_high(const Layout& layout, const std::byte* record,
                                              int row, int slice, int t) {
  if (layout.high_bits() == 0) return 0;
  if (layout.has_high_word()) {
    return read_as<uint32_t>(record + layout.high_offset() + 4 * row) >> 2 * t;
  }
  return read_as<uint32_t>(record + high_place(layout, row, slice) + 4 * t);
}

// One row's factors for one block.
struct Factors {
  float scale = 0;
  float min = 0;
  uint32_t words[4] = {};

  __device__ __forceinline__ void read(const Layout& layout, const Codec& codec,
                                       const std::byte* record, int row) {
    scale = codec.unit * from_half(read_as<Half>(record + layout.scale_offset() + 2 * row));
    if (layout.has_min) min = from_half(read_as<Half>(record + layout.min_offset() + 2 * row));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i >= layout.sub_words()) break;
      words[i] = read_as<uint32_t>(record + layout.sub_offset() + 4 * (i * kPanelRows + row));
    }
  }

  __device__ __forceinline__ int sub_scale(const Layout& layout, int slice) const {
    if (layout.sub_scale_bits == 0) return 1;
    return field(layout, slice * kSliceWeights / layout.sub_block_weights);
  }

  __device__ __forceinline__ int sub_min(const Layout& layout, int slice) const {
    if (layout.sub_scale_bits == 0) return 1;
    return field(layout, layout.sub_blocks() + slice * kSliceWeights / layout.sub_block_weights);
  }

  // The block's dot product before the activations' scale, as the scalar kernel rounds it.
  __device__ __forceinline__ float dot(const Layout& layout, int32_t sum, int32_t min_sum) const {
    const float scaled = scale * static_cast<float>(sum);
    return layout.has_min ? fmaf(min, static_cast<float>(min_sum), scaled) : scaled;
  }

 private:
  // An index that is not a constant would move the array out of registers.
  __device__ __forceinline__ uint32_t word(int index) const {
    return index == 0 ? words[0] : index == 1 ? words[1] : index == 2 ? words[2] : words[3];
  }

  __device__ __forceinline__ int field(const Layout& layout, int index) const {
    const int bits = layout.sub_scale_bits;
    const int first = index * bits;
    uint32_t value = word(first / 32) >> first % 32;
    if (first % 32 + bits > 32) value |= word(first / 32 + 1) << (32 - first % 32);
    if (layout.has_min) return static_cast<int>(value & ((1U << bits) - 1));
    return static_cast<int32_t>(value << (32 - bits)) >> (32 - bits);
  }
};

// Quad number `index` of a floating-point matrix.
template <WeightType kType>
__device__ __forceinline__ float4 read_quad(const std::byte* weights, int64_t index) {
  if constexpr (kType == WeightType::kF32) {
    return read_as<float4>(weights + index * 16);
  } else {
    const auto widen = [](uint32_t bits) {
      return kType == WeightType::kF16 ? from_half(static_cast<Half>(bits))
                                       : __uint_as_float(bits << 16);
    };
    const uint2 bits = read_as<uint2>(weights + index * 8);
    return make_float4(widen(bits.x), widen(bits.x >> 16), widen(bits.y), widen(bits.y >> 16));
  }
}

// Every product of floats sums in one order: lane l of a warp takes quads l, l + 32 and so on
// through this, and `warp_sum` adds the lanes.
__device__ __forceinline__ float add_quad(float4 weights, float4 values, float sum) {
  sum = fmaf(weights.x, values.x, sum);
  sum = fmaf(weights.y, values.y, sum);
  sum = fmaf(weights.z, values.z, sum);
  return fmaf(weights.w, values.w, sum);
}

__device__ __forceinline__ void write_sum(const Output& output, int token, int column, float sum) {
  float& value = output.rows[int64_t{token} * output.width + column];
  if (output.bias != nullptr) sum += output.bias[column];
  if (output.combine == Combine::kAdd) sum += value;
  if (output.combine == Combine::kGate) sum *= silu(value);
  value = sum;
}

}  // namespace ternd::cuda
