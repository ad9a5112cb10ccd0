#include "kernels/cuda/product/batch_product.h"
#include "kernels/cuda/product/weights.cuh"

// Products of several tokens with F32 weights, and with the few others that have no terms.
namespace ternd::cuda {
namespace {

constexpr int kFloatWarps = 4;

// Of a large tile. A lane of Intel's has an eighth of the registers.
#ifdef TERND_SYCL
constexpr int kLargeSide = 4;
#else
constexpr int kLargeSide = 8;
#endif

// A warp has kRows rows and kTokens tokens. The grid is [block of rows][tile][part of it].
template <WeightType kType, int kRows, int kTokens>
__global__ void __launch_bounds__(kFloatWarps* kWarpLanes)
    multiply_floats(const __grid_constant__ Large<BatchProducts> p) {
  const LaunchScope scope(p.clock);
  const TilePart part = p.find_part(static_cast<int>(blockIdx.x), kTokens);
  const ProductTask& task = part.task;
  const int first_slot = part.first_slot;
  const int tokens = part.tokens;
  const int first_row = (part.row_block * kFloatWarps + warp_index()) * kRows;
  if (tokens <= 0 || first_row >= task.output.width) return;

  // The last panel is whole, and a missing token repeats the last.
  const int quads = divide_up(p.columns, kQuadWeights);
  constexpr int64_t kQuadBytes = kType == WeightType::kF32 ? 16 : 8;
  const std::byte* matrix = task.of_expert(part.expert, kQuadBytes * quads * task.output.width);
  const int64_t first_quad = int64_t{first_row} * quads;
  const int slot_quads = round_up(p.columns, kSegment) / kQuadWeights;
  const float4* values = &read_as<float4>(p.activations) + int64_t{first_slot} * slot_quads;
  [[maybe_unused]] constexpr int kUnrolled = kRows == 1 ? 8 : 1;
  float sums[kTokens][kRows] = {};
#pragma unroll kUnrolled
  for (int quad = lane_index(); quad < quads; quad += kWarpLanes) {
    float4 weights[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      weights[r] = read_quad<kType>(matrix, first_quad + r * quads + quad);
    }
#pragma unroll
    for (int token = 0; token < kTokens; ++token) {
      const float4 four = values[min(token, tokens - 1) * slot_quads + quad];
#pragma unroll
      for (int r = 0; r < kRows; ++r) sums[token][r] = add_quad(weights[r], four, sums[token][r]);
    }
  }

  // Lane i writes sum i of every 32.
  constexpr int kSums = kRows * kTokens;
#pragma unroll
  for (int first = 0; first < kSums; first += kWarpLanes) {
    float own = 0;
#pragma unroll
    for (int i = first; i < kSums && i < first + kWarpLanes; ++i) {
      const float sum = warp_sum(sums[i / kRows][i % kRows]);
      if (lane_index() == i - first) own = sum;
    }
    const int token = (first + lane_index()) / kRows;
    const int row = first_row + lane_index() % kRows;
    if (token < tokens && row < task.output.width) {
      Destination(task.output, first_slot + token, row, part.expert).write(task.output, own);
    }
  }
}

template <int kRows, int kTokens>
void launch_floats(Stream& stream, BatchProducts& p) {
  static_assert(kPanelRows % kRows == 0);
  using enum WeightType;
  const Geometry geometry{{p.divide_into_parts(kFloatWarps * kRows, kTokens)},
                          kFloatWarps * kWarpLanes};
  const WeightType type = p.tasks[0].codec.type;
  if (type == kF32) return launch(stream, (multiply_floats<kF32, kRows, kTokens>), geometry, p);
  if (type == kF16) return launch(stream, (multiply_floats<kF16, kRows, kTokens>), geometry, p);
  launch(stream, (multiply_floats<kBF16, kRows, kTokens>), geometry, p);
}

}  // namespace

void multiply_float_tiles(Stream& stream, BatchProducts products) {
  int64_t sums = 0;
  for (const ProductTask& task : products.tasks)
    sums += int64_t{task.output.width} * products.slots.count;
  // Large tiles read less, but a router's few rows need many warps to hide their latency.
  if (products.slots.count > 4 && sums >= stream.device().multiprocessors * kFloatWarps * 8 * 8) {
    launch_floats<kLargeSide, kLargeSide>(stream, products);
  } else {
    launch_floats<1, 4>(stream, products);
  }
}

}  // namespace ternd::cuda
