#pragma once

#include "kernels/cpu/vector/dot_operands.h"

namespace ternd::cpu::TERND_ISA {
namespace {

inline constexpr int kChunkSteps = kChunkColumns / kStepWeights;

// Weights to prefetch, a little with each step: a burst would fill the miss buffers and stall the
// multiplications. They go no nearer than L2, so as to leave L1 to the activations.
struct WeightsAhead {
  const std::byte* next;
  int step_bytes;
  int panel_bytes;  // from the first of a pair to the second

  template <int kPanels>
  TERND_INLINE void step() {
    int offset = 0;
    do {
      __builtin_prefetch(next + offset, 0, 2);
      if constexpr (kPanels > 1) __builtin_prefetch(next + offset + panel_bytes, 0, 2);
    } while ((offset += kCacheLineBytes) < step_bytes);
    next += step_bytes;
  }
};

// One block of each of kPanels panels times kTokens tokens, with the arithmetic of
// reference::quantized_dot.
template <typename Shape, int kPanels, int kTokens, typename Codes>
struct DotTile {
  const BlockFactors<Shape>* factors;  // [kPanels]
  const Codes* codes;                  // [kPanels]
  const ActivationChunk<Shape>* tokens;
  int block;  // within the chunk

  // `sums` is laid out as MatrixKernels::multiply_pair's.
  TERND_INLINE void add_to(float* sums, WeightsAhead& ahead) const {
    Sums dots = {};
    if constexpr (Shape::kHasFactors) {
      add_sub_blocks(dots, ahead);
    } else {
      add_block(dots, ahead);
    }
    TERND_UNROLL
    for (int i = 0; i < kSums; ++i) {
      const ActivationBlock<Shape>& inputs = input(i / kVectors);
      const int part = i % kParts;
      const BlockFactors<Shape>& own = factors[panel_of(i)];
      Floats dot = own.scales[part] * to_floats(dots[i]);
      if constexpr (Shape::kHasMin) {
        dot = add_product(dot, own.mins[part], min_sum(own, inputs, part));
      }
      float* sum = sums + panel_of(i) * kPanelSums + i / kVectors * kPanelRows + part * kLanes;
      store(sum, add_product(load(sum), dot, splat(inputs.scale)));
    }
  }

 private:
  static constexpr int kVectors = kPanels * kParts;
  static constexpr int kSums = kTokens * kVectors;
  using Sums = Ints[kSums];  // [token][panel][part]

  static constexpr int panel_of(int sum) { return sum / kParts % kPanels; }

  // A dot product takes some four cycles and two can start in each, so a long block with few sums
  // spreads its quads over several copies of them. Short blocks and sub-blocks overlap anyway.
  static constexpr int kCopies = Shape::kSteps == 1 || kSums > 4 ? 1 : kSums > 2 ? 2 : 4;

  // Each of four copies meets quads that are raised alike, and is lowered once.
  static constexpr bool kIsRaised = Codes::kHasRaisedQuads && !Shape::kHasFactors && kCopies == 4;

  TERND_INLINE Bytes quad(ptrdiff_t step, int index, int vector) const {
    const Codes& own = codes[panel_of(vector)];
    if constexpr (kIsRaised) return own.raised_quad(step, index, vector % kParts);
    return own.quad(step, index, vector % kParts);
  }

  TERND_INLINE void prefetch_step(ptrdiff_t step, WeightsAhead& ahead) const {
    // One token reads plain bytes so fast that the processor's prefetcher does better undisturbed.
    if constexpr (kTokens > 1 || !Codes::kIsPlainStream) ahead.step<kPanels>();
    // The next tile's activations follow this one's, and in a long prompt they outgrow L2.
    if constexpr (kTokens > kDotTileTokens / 2) {
      constexpr int kStepBytes = sizeof(ActivationChunk<Shape>) * kTokens / kChunkSteps;
      const auto* next = reinterpret_cast<const std::byte*>(tokens + kTokens);
      prefetch(next + (block * Shape::kSteps + step) * kStepBytes, kStepBytes);
    }
  }

  TERND_INLINE const ActivationBlock<Shape>& input(int token) const {
    return tokens[token].blocks[block];
  }

  TERND_INLINE void start(ptrdiff_t sub_block, Sums& sums) const {
    TERND_UNROLL
    for (int i = 0; i < kSums; ++i) {
      sums[i] = splat_int(Shape::kHasMin ? 0 : input(i / kVectors).sums[sub_block]);
    }
  }

  // Two panels share one broadcast.
  TERND_INLINE auto input_quad(const int8_t* integers, int index) const {
    if constexpr (kPanels > 1) {
      return splat_int(load_word(integers + 4 * index));
    } else {
      return load_input_quad(integers, index);
    }
  }

  TERND_INLINE void add_quad(ptrdiff_t step, int index, Sums& sums) const {
    Bytes weights[kVectors];
    TERND_UNROLL
    for (int i = 0; i < kVectors; ++i) weights[i] = quad(step, index, i);
    TERND_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const auto inputs = input_quad(input(token).integers + step * kStepWeights, index);
      TERND_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        Ints& sum = sums[token * kVectors + i];
        sum = add_dots(sum, weights[i], inputs);
        TERND_PIN(sum);
      }
    }
  }

  TERND_INLINE void add_block(Sums& dots, WeightsAhead& ahead) const {
    Sums copies[kCopies] = {};
    start(0, copies[0]);
    TERND_NO_UNROLL
    for (ptrdiff_t step = 0; step < Shape::kSteps; ++step) {
      prefetch_step(step, ahead);
      TERND_UNROLL
      for (int index = 0; index < kStepQuads; ++index)
        add_quad(step, index, copies[index % kCopies]);
    }
    TERND_UNROLL
    for (int i = 0; i < kCopies * kSums; ++i) {
      const int copy = i / kSums;
      dots[i % kSums] += copies[copy][i % kSums] >> (kIsRaised ? 2 * copy : 0);
    }
  }

  TERND_INLINE void add_sub_blocks(Sums& dots, WeightsAhead& ahead) const {
    constexpr int kStepSubBlocks = kStepWeights / Shape::kSubWeights;
    constexpr int kSubQuads = Shape::kSubWeights / 4;
    TERND_NO_UNROLL
    for (ptrdiff_t step = 0; step < Shape::kSteps; ++step) {
      prefetch_step(step, ahead);
      TERND_UNROLL
      for (int j = 0; j < kStepSubBlocks; ++j) {
        const ptrdiff_t sub_block = step * kStepSubBlocks + j;
        Sums sums;
        start(sub_block, sums);
        TERND_UNROLL
        for (int i = 0; i < kSubQuads; ++i) add_quad(step, j * kSubQuads + i, sums);
        TERND_UNROLL
        for (int i = 0; i < kSums; ++i) {
          dots[i] += sums[i] * factors[panel_of(i)].sub_scales[sub_block][i % kParts];
          TERND_PIN(dots[i]);
        }
      }
    }
  }

  // It is below 2^24, so floats hold it exactly.
  TERND_INLINE Floats min_sum(const BlockFactors<Shape>& own, const ActivationBlock<Shape>& inputs,
                              int part) const {
    if constexpr (!Shape::kHasFactors) return splat(inputs.sums[0]);
    Floats sum = {};
    TERND_UNROLL
    for (int j = 0; j < Shape::kSubBlocks; ++j) {
      sum = add_product(sum, own.sub_mins[j][part], splat(inputs.sums[j]));
    }
    return sum;
  }
};

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
