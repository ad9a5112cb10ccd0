#pragma once

#include "kernels/cpu/for_weight_type.h"
#include "kernels/cpu/panel_layout.h"
#include "kernels/cpu/vector/vector.h"

// Reading a quantized panel. Its 16 rows are a strip.
namespace ternd::cpu::TERND_ISA {
namespace {

static_assert(kPanelRows == kStripValues);

// Loops are unrolled over a step, after which every plane's shifts repeat.
inline constexpr int kStepWeights = 4 * kStepQuads;

// A product goes through its columns in chunks: one block of a K-quant, or several smaller ones.
inline constexpr int kChunkColumns = 256;

// Weights are prefetched so far ahead, and no nearer than L2. On Zen 4, prefetching into L1 or from
// 2 KiB ahead loses a tenth or more of memory's bandwidth.
inline constexpr int kPrefetchDistance = 8192;  // bytes

// One quad of one part of the rows. Once loops are unrolled, `index` must be a constant. The quad
// is `step` steps further on.
template <int kBits, int kQuads>
TERND_INLINE Bytes unpack_quad(const std::byte* planes, ptrdiff_t step, int index, int part) {
  Bytes values = {};
  TERND_UNROLL
  for (int plane = 3; plane >= 0; --plane) {
    const int plane_bits = 1 << plane;
    if ((kBits & plane_bits) == 0) continue;
    const PlaneField field = plane_field(kBits, kQuads, plane_bits, index);
    Bytes line = load_vector(planes + step * kBits * kLineBytes + field.line_offset +
                             part * kLineBytes / kParts);
    if (field.position > field.shift) line = shift_down(line, field.position - field.shift);
    if (field.position < field.shift) line = shift_up(line, field.shift - field.position);
    values |= line & splat_byte(((1 << plane_bits) - 1) << field.shift);
  }
  return values;
}

// The levels of that quad of a block's codes.
template <WeightType kType>
TERND_INLINE Bytes unpack_levels(const std::byte* block, ptrdiff_t step, int index, int part) {
  using Layout = PanelBlock<kType>;
  const Bytes codes = unpack_quad<Layout::kFormat.code_bits, Layout::kCodeQuads>(
      block + Layout::kCodes, step, index, part);
  if constexpr (Layout::kFormat.levels == nullptr) return codes;
  return look_up(load_table(Layout::kFormat.levels), codes);
}

constexpr bool decode_alike(const WeightFormat& a, const WeightFormat& b) {
  for (int code = 0; code < 16; ++code) {
    if (a.level(code) != b.level(code)) return false;
  }
  return a.block_weights == b.block_weights && a.code_bits == b.code_bits &&
         a.code_offset == b.code_offset && a.has_min == b.has_min &&
         a.sub_block_weights == b.sub_block_weights && a.sub_scale_bits == b.sub_scale_bits &&
         a.sub_scale_offset == b.sub_scale_offset && a.scale_unit == b.scale_unit;
}

// Types that differ only in a file, such as TQ1_0 and TQ2_0, share the first one's products.
constexpr WeightType first_alike(WeightType type) {
  const WeightFormat* format = kWeightFormats;
  while (!decode_alike(*format, weight_format(type))) ++format;
  return format->type;
}

// `for_weight_type<QuantizedMatrix<Product>::Of>` instantiates a product for each quantized type.
template <template <WeightType> typename Product>
struct QuantizedMatrix {
  template <WeightType kType>
  struct Of {
    static MatrixKernels table() {
      if constexpr (weight_format(kType).is_quantized()) {
        return interleaved_kernels<Product<first_alike(kType)>>(kType);
      }
      return {};
    }
  };
};

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
