#pragma once

#include <type_traits>

#include "kernels/cpu/vector/panel_codes.h"

// Both sides of a product that an instruction adds straight into int32: vpdpbusd or sdot.
namespace ternd::cpu::TERND_ISA {
namespace {

// All that a tile knows of a type once its codes are unpacked. The quantized types have nine
// shapes among them, so they share most of their code.
template <int kBlockWeights, int kSubBlockWeights, bool kWithMin>
struct BlockShape {
  static constexpr int kWeights = kBlockWeights;
  static constexpr int kSubWeights = kSubBlockWeights;
  static constexpr bool kHasMin = kWithMin;
  static constexpr int kSubBlocks = kWeights / kSubWeights;
  static constexpr bool kHasFactors = kSubBlocks > 1;
  static constexpr int kSteps = kWeights / kStepWeights;
  static constexpr int kChunkBlocks = kChunkColumns / kWeights;
};

// One token's activations for one block of weights.
template <typename Shape>
struct ActivationBlock {
  int8_t integers[Shape::kWeights];
  // For each sub-block. With mins: the integers' sum, as a float. Otherwise: that sum times minus
  // the code offset, from which its products start.
  std::conditional_t<Shape::kHasMin, float, int32_t> sums[Shape::kSubBlocks];
  float scale;

  void quantize(const float* input, int code_offset) {
    scale = quantize_group(input, Shape::kWeights, integers);
    for (int j = 0; j < Shape::kSubBlocks; ++j) {
      const int32_t sum = sum_int8s(integers + j * Shape::kSubWeights, Shape::kSubWeights);
      sums[j] = Shape::kHasMin ? sum : -code_offset * sum;
    }
  }
};

template <typename Shape>
struct ActivationChunk {
  ActivationBlock<Shape> blocks[Shape::kChunkBlocks];
};

// All of one block of a panel but its codes. The last index is the part.
template <typename Shape>
struct BlockFactors {
  Floats scales[kParts];
  Floats mins[kParts];
  Ints sub_scales[Shape::kSubBlocks][kParts];
  Floats sub_mins[Shape::kSubBlocks][kParts];
};

template <typename Shape>
struct UnpackedCodes {
  static constexpr bool kIsPlainStream = false;
  static constexpr bool kHasRaisedQuads = false;

  Bytes quads[Shape::kSteps][kStepQuads][kParts];

  TERND_INLINE Bytes quad(ptrdiff_t step, int index, int part) const {
    return quads[step][index][part];
  }
};

// One block of a panel, unpacked as it is read.
template <WeightType kType>
struct PackedBlock {
  using Layout = PanelBlock<kType>;
  static constexpr WeightFormat kFormat = Layout::kFormat;
  using Shape = BlockShape<kFormat.block_weights, kFormat.sub_block_weights, kFormat.has_min>;
  static_assert(Shape::kHasFactors == (kFormat.sub_scale_bits > 0));
  static_assert(kFormat.has_min == (kFormat.code_offset == 0), "`sums` serves one or the other");

  // Levels that reach past 127 are centred on 128. Where weights are signed, they lose it here.
  static constexpr bool kCentres = kDotsAreSigned && kFormat.code_offset == 128;
  static constexpr int kCodeOffset = kCentres ? 0 : kFormat.code_offset;

  static constexpr bool kIsPlainStream = kFormat.code_bits == 8;

  // Two-bit codes can be masked where they lie, which saves three shifts of four.
  static constexpr bool kHasRaisedQuads =
      !kDotsAreSigned && kFormat.code_bits == 2 && kFormat.levels == nullptr;

  const std::byte* bytes;

  // `quad`, times 4 to the power of index % 4.
  TERND_INLINE Bytes raised_quad(ptrdiff_t step, int index, int part) const {
    const PlaneField field = plane_field(2, Layout::kCodeQuads, 2, index);
    const std::byte* line = bytes + Layout::kCodes + 2 * step * kLineBytes + field.line_offset;
    return load_vector(line + part * kLineBytes / kParts) & splat_byte(3 << field.position);
  }

  TERND_INLINE Bytes quad(ptrdiff_t step, int index, int part) const {
    const Bytes levels = unpack_levels<kType>(bytes, step, index, part);
    return kCentres ? levels ^ splat_byte(128) : levels;
  }

  TERND_INLINE void unpack(UnpackedCodes<Shape>& codes) const {
    TERND_NO_UNROLL
    for (int step = 0; step < Shape::kSteps; ++step) {
      TERND_UNROLL
      for (int i = 0; i < kStepQuads * kParts; ++i) {
        codes.quads[step][i / kParts][i % kParts] = quad(step, i / kParts, i % kParts);
      }
    }
  }

  TERND_INLINE void unpack(BlockFactors<Shape>& factors) const {
    TERND_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const std::byte* halves = bytes + part * kLanes * sizeof(Half);
      factors.scales[part] = load_halves(halves) * kFormat.scale_unit;
      if constexpr (Shape::kHasMin) factors.mins[part] = load_halves(halves + Layout::kMins);
    }
    if constexpr (Shape::kHasFactors) {
      TERND_NO_UNROLL
      for (int part = 0; part < kParts; ++part) unpack_sub_factors(factors, part);
    }
  }

 private:
  TERND_INLINE void unpack_sub_factors(BlockFactors<Shape>& factors, int part) const {
    TERND_UNROLL
    for (int j = 0; j < 4 * Layout::kFactorQuads; ++j) {
      const Bytes four = unpack_quad<kFormat.sub_scale_bits, Layout::kFactorQuads>(
          bytes + Layout::kFactors, 0, j / 4, part);
      const Ints factor = Ints(four) >> (j % 4 * 8) & 0xff;
      if (j < Shape::kSubBlocks) {
        factors.sub_scales[j][part] = factor - kFormat.sub_scale_offset;
      } else {
        factors.sub_mins[j - Shape::kSubBlocks][part] = to_floats(factor);
      }
    }
  }
};

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
