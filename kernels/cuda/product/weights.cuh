#pragma once

#include "kernels/cuda/gating.cuh"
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

// The chunks of a record that hold a slice.
__device__ __forceinline__ int low_chunk(const Layout& layout, int slice) {
  return slice * layout.low_bits() / 8;
}

__device__ __forceinline__ int high_chunk(const Layout& layout, int slice) {
  return slice * layout.high_bits() / 8;
}

// Item `index` of the array at this offset in a record, which is in global or in shared memory.
template <typename T, bool kIsGlobal>
__device__ __forceinline__ T read_item(const std::byte* record, int offset, int index) {
  const T* item = &read_as<T>(record + offset) + index;
  return kIsGlobal ? __ldg(item) : *item;
}

// Word t of a row's part of those chunks.
__device__ __forceinline__ uint32_t read_low(const Layout& layout, const std::byte* record, int row,
                                             int slice, int t) {
  return read_item<uint32_t, false>(record, low_chunk(layout, slice) * kChunkBytes, 4 * row + t);
}

__device__ __forceinline__ uint32_t read_high(const Layout& layout, const std::byte* record,
                                              int row, int slice, int t) {
  if (layout.high_bits() == 0) return 0;
  const int offset = layout.high_offset() + high_chunk(layout, slice) * kChunkBytes;
  if (layout.has_high_word()) return read_item<uint32_t, false>(record, offset, row) >> 2 * t;
  return read_item<uint32_t, false>(record, offset, 4 * row + t);
}

// One row's factors for one block.
class Factors {
 public:
  template <bool kIsGlobal = false>
  __device__ __forceinline__ void read(const Layout& layout, const std::byte* record, int row) {
    scale_ = read_item<Half, kIsGlobal>(record, layout.scale_offset(), row);
    if (layout.has_min) min_ = read_item<Half, kIsGlobal>(record, layout.min_offset(), row);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i >= layout.sub_words()) break;
      words_[i] =
          read_item<uint32_t, kIsGlobal>(record, layout.sub_offset() + i * 4 * kPanelRows, row);
    }
  }

  __device__ __forceinline__ float scale(const Codec& codec) const {
    return codec.unit * from_half(scale_);
  }

  __device__ __forceinline__ float min() const { return from_half(min_); }

  __device__ __forceinline__ int sub_scale(const Layout& layout, int slice) const {
    if (layout.sub_scale_bits == 0) return 1;
    return field(layout, slice * kSliceWeights / layout.sub_block_weights);
  }

  __device__ __forceinline__ int sub_min(const Layout& layout, int slice) const {
    if (layout.sub_scale_bits == 0) return 1;
    return field(layout, layout.sub_blocks() + slice * kSliceWeights / layout.sub_block_weights);
  }

  // Drops the factors of so many slices, so that later calls count from the next.
  __device__ __forceinline__ void skip(const Layout& layout, int slices) {
    const int bits = slices * kSliceWeights / layout.sub_block_weights * layout.sub_scale_bits;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words_[i] = __funnelshift_r(word(i + bits / 32), word(i + bits / 32 + 1), bits % 32);
    }
  }

  // The block's dot product before the activations' scale, as the scalar kernel rounds it.
  __device__ __forceinline__ float dot(const Layout& layout, const Codec& codec, int32_t sum,
                                       int32_t min_sum) const {
    const float scaled = scale(codec) * static_cast<float>(sum);
    return layout.has_min ? fmaf(min(), static_cast<float>(min_sum), scaled) : scaled;
  }

 private:
  // An index that is not a constant would move the array out of registers.
  __device__ __forceinline__ uint32_t word(int index) const {
    return index == 0 ? words_[0] : index == 1 ? words_[1] : index == 2 ? words_[2] : words_[3];
  }

  __device__ __forceinline__ int field(const Layout& layout, int index) const {
    const int bits = layout.sub_scale_bits;
    const int first = index * bits;
    uint32_t value = word(first / 32) >> first % 32;
    if (first % 32 + bits > 32) value |= word(first / 32 + 1) << (32 - first % 32);
    if (layout.compact.exists()) return static_cast<int>(2 * (value & 15) + 1);
    if (layout.has_min) return static_cast<int>(value & ((1U << bits) - 1));
    return static_cast<int32_t>(value << (32 - bits)) >> (32 - bits);
  }

  Half scale_ = 0;
  Half min_ = 0;
  uint32_t words_[4] = {};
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

// One value of an output. What its sum is combined with is read at once, so that it may arrive
// while the sum is being made.
class Destination {
 public:
  Destination() = default;

  __device__ __forceinline__ Destination(const Output& output, int token, int column,
                                         int expert = 0)
      : Destination(output, output.rows + int64_t{token} * output.width + column,
                    expert * output.width + column) {}

  // The place gets the product of this row of the matrix.
  __device__ __forceinline__ Destination(const Output& output, float* place, int row)
      : place_(place),
        former_(output.combine != Combine::kReplace ? *place
                : output.gate_bias != nullptr       ? output.gate_bias[row]
                                                    : 0),
        bias_(output.bias != nullptr ? output.bias[row] : 0) {}

  __device__ __forceinline__ void write(const Output& output, float sum) const {
    sum += bias_;
    if (output.combine == Combine::kAdd) sum += former_;
    if (output.combine == Combine::kGate) sum = apply_gating(output.gating, former_, sum);
    *place_ = sum;
  }

  // For a task with `up`.
  __device__ __forceinline__ void write_gated(const Output& output, float gate, float up) const {
    *place_ = apply_gating(output.gating, gate + former_, up + bias_);
  }

 private:
  float* place_ = nullptr;
  float former_ = 0;  // or the bias of the gate
  float bias_ = 0;
};

}  // namespace ternd::cuda
