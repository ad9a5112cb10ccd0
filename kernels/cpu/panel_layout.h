#pragma once

#include <cstddef>

#include "kernels/cpu/kernel_set.h"
#include "kernels/half.h"
#include "kernels/weight_format.h"

// The row-interleaved layout that vector kernels read.
//
// A floating-point panel is [column][row]. A quantized panel is a list of blocks:
//
//   scales[16 rows]   mins[16 rows]   factors (the sub-scales, then the sub-mins)   codes
//
// Factors and codes are small integers, taken four at a time: a quad. A line is 64 bytes, four for
// each row, so a vector lane belongs to one row and no sum is ever horizontal. Values are split
// into planes of 8, 4, 2 or 1 bits, lowest and widest first, and a line of a plane of b bits holds
// 8 / b quads, so that a shift and a mask extract one. Each step of 8 quads has all its planes
// together, so that a product reads memory in order and the processor can prefetch it.
namespace ternd::cpu {

inline constexpr int kLineBytes = 4 * kPanelRows;
inline constexpr int kStepQuads = 8;

// Byte offsets within one block of a quantized panel.
template <WeightType kType>
struct PanelBlock {
  static constexpr WeightFormat kFormat = weight_format(kType);
  static constexpr int kSubBlocks = kFormat.sub_blocks();
  static constexpr int kCodeQuads = kFormat.block_weights / 4;
  static constexpr int kFactorQuads =
      kFormat.sub_scale_bits == 0 ? 0 : kSubBlocks * (kFormat.has_min ? 2 : 1) / 4;

  static constexpr int kMins = kPanelRows * sizeof(Half);
  static constexpr int kFactors = kFormat.has_min ? 2 * kMins : kMins;
  static constexpr int kCodes = kFactors + kFactorQuads * kFormat.sub_scale_bits / 8 * kLineBytes;
  static constexpr int kBytes = kCodes + kCodeQuads * kFormat.code_bits / 8 * kLineBytes;
  static_assert(kBytes == kPanelRows * kFormat.memory_row_bytes(kFormat.block_weights));
};

// Where one plane keeps one quad.
struct PlaneField {
  int line_offset;  // in bytes from the first plane
  int position;     // of the field's lowest bit in each byte
  int shift;        // of that bit in the value
};

// `plane_bits` is one of the powers of two that add up to `bits`.
static constexpr PlaneField plane_field(int bits, int quads, int plane_bits, int quad) {
  const int shift = bits & ~(2 * plane_bits - 1);
  const int step_quads = quads < kStepQuads ? quads : kStepQuads;
  const int before = quad / kStepQuads * kStepQuads * bits + step_quads * shift;
  return {(before + quad % kStepQuads * plane_bits) / 8 * kLineBytes, quad * plane_bits % 8, shift};
}

// A block of a compact panel is scales[16 rows], and then a line for each word of its CompactForm.
void pack_compact_panel(WeightType type, const std::byte* rows, int columns, std::byte* compact);

// Only `pack_panel` and `read_row` are set.
MatrixKernels interleaved_layout(WeightType type);

// With the rest from `Product`.
template <typename Product>
static MatrixKernels interleaved_kernels(WeightType type) {
  MatrixKernels kernels = interleaved_layout(type);
  kernels.activation_bytes = Product::activation_bytes;
  kernels.prepare = Product::prepare;
  kernels.multiply = Product::multiply;
  return kernels;
}

}  // namespace ternd::cpu
