#include <algorithm>

#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/half_dots.cuh"

// Products of several tokens with F16 and BF16 weights. The warps of a block have the same tokens,
// whose terms reach all but the first of them from L1.
namespace ternd::cuda {
namespace {

constexpr int kHalfWarps = 4;

// A warp has kPanels panels and kTokens tokens. The grid is [block of rows][tile][part of it].
template <WeightType kType, int kPanels, int kTokens>
__global__ void __launch_bounds__(kHalfWarps* kWarpLanes)
    multiply_halves(const __grid_constant__ BatchProducts p) {
  constexpr int kFragments = kTokens / kFragmentTokens;
  const LaunchScope scope(p.clock);
  const TilePart part = p.find_part(static_cast<int>(blockIdx.x), kTokens);
  const Output& output = part.task.output;
  const int first_row = (part.row_block * kHalfWarps + warp_index()) * kPanels * kPanelRows;
  if (part.tokens <= 0 || first_row >= output.width) return;

  // The last panel is whole. A missing panel or token repeats the last.
  const int row_bytes = 2 * p.columns;
  const int panel_stride = first_row + kPanelRows < output.width ? kPanelRows * row_bytes : 0;
  const std::byte* rows = part.task.of_expert(part.expert, int64_t{output.width} * row_bytes) +
                          int64_t{first_row} * row_bytes;
  const int slot_stride = divide_up(p.columns, kSegment) * kHalfSegmentBytes;
  const std::byte* segment = p.activations + int64_t{part.first_slot} * slot_stride;
  const auto of_token = [&](int token) {
    return segment + min(token, part.tokens - 1) * slot_stride;
  };

  float sums[kPanels][kFragments][2] = {};
#pragma unroll 1
  for (int left = divide_up(p.columns, kHalfChunkColumns); left > 0; left -= kSegmentChunks) {
    HalfDots<kType, kPanels, kFragments> dots;
    dots.template compute<kPanels == 1 ? kSegmentChunks : 2>(
        rows, row_bytes, panel_stride, min(left, kSegmentChunks),
        [&](int n) { return of_token(n * kFragmentTokens + lane_index() / 8) + term_offset(); });
#pragma unroll
    for (int n = 0; n < kFragments; ++n) {
      const float scale =
          read_as<float>(of_token(n * kFragmentTokens + lane_index() % 4) + 4 * kSegment);
#pragma unroll
      for (int i = 0; i < 2 * kPanels; ++i) {
        sums[i / 2][n][i % 2] = fmaf(dots.dot(i / 2, n, i % 2), scale, sums[i / 2][n][i % 2]);
      }
    }
    rows += 2 * kSegment;
    segment += kHalfSegmentBytes;
  }

#pragma unroll
  for (int i = 0; i < 2 * kPanels * kFragments; ++i) {
    const int n = i / 2 / kPanels;
    const int token = n * kFragmentTokens + lane_index() % 4;
    const int row = first_row + i % (2 * kPanels) * 8 + lane_index() / 4;
    if (token < part.tokens && row < output.width) {
      Destination(output, part.first_slot + token, row, part.expert)
          .write(output, sums[i / 2 % kPanels][n][i % 2]);
    }
  }
}

template <int kPanels, int kTokens>
void launch_halves(Stream& stream, BatchProducts& p) {
  const int blocks = p.divide_into_parts(kHalfWarps * kPanels * kPanelRows, kTokens);
  launch(stream,
         p.tasks[0].codec.type == WeightType::kF16
             ? multiply_halves<WeightType::kF16, kPanels, kTokens>
             : multiply_halves<WeightType::kBF16, kPanels, kTokens>,
         {{blocks}, kHalfWarps * kWarpLanes}, p);
}

}  // namespace

void multiply_half_tiles(Stream& stream, BatchProducts products) {
  if (products.slots.tile_tokens <= 16) {
    launch_halves<1, 8>(stream, products);
  } else {
    launch_halves<2, 32>(stream, products);
  }
}

}  // namespace ternd::cuda
