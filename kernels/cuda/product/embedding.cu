#include <algorithm>

#include "kernels/check.h"
#include "kernels/cuda/product/activations.cuh"
#include "kernels/cuda/product/compact.cuh"
#include "kernels/cuda/product/products.h"

namespace ternd::cuda {
namespace {

constexpr int kEmbedThreads = 128;

struct Embedding {
  const Token* tokens = nullptr;
  ProductTask table;
  LaunchClock* clock = nullptr;

  bool operator==(const Embedding&) const = default;
};

// The table's four weights from `column` on. One row a step is too little to compile for each type.
__device__ __forceinline__ float4 read_weights(const ProductTask& table, Token token, int column) {
  const Codec& codec = table.codec;
  const int width = table.output.width;
  if (column >= width) return make_float4(0, 0, 0, 0);
  if (!codec.is_quantized()) {
    const int64_t quad = int64_t{token} * divide_up(width, kQuadWeights) + column / kQuadWeights;
    if (codec.type == WeightType::kF32) return read_quad<WeightType::kF32>(table.weights, quad);
    if (codec.type == WeightType::kF16) return read_quad<WeightType::kF16>(table.weights, quad);
    return read_quad<WeightType::kBF16>(table.weights, quad);
  }
  const Layout& layout = codec.layout;
  const std::byte* record = table.weights + token / kPanelRows * codec.panel_bytes(width) +
                            column / layout.block_weights * layout.record_bytes();
  const int row = token % kPanelRows;
  const int slice = column % layout.block_weights / kSliceWeights;
  const int t = column % kSliceWeights / 4;
  Factors factors;
  factors.read(layout, record, row);
  const uint32_t operands =
      layout.compact.exists()
          ? unpack_compact(layout, table.codebook(), RecordWords{record, row}, slice, t)
          : unpack(layout, codec, read_low(layout, record, row, slice, t),
                   read_high(layout, record, row, slice, t), slice);
  const float scale = factors.scale(codec) * static_cast<float>(factors.sub_scale(layout, slice));
  const float offset =
      layout.has_min ? factors.min() * static_cast<float>(factors.sub_min(layout, slice)) : 0;
  const auto weight = [&](int byte) {
    return scale * static_cast<float>(static_cast<int8_t>(operands >> 8 * byte)) + offset;
  };
  return make_float4(weight(0), weight(1), weight(2), weight(3));
}

// The grid is [part of a row][row].
__global__ void __launch_bounds__(kMaxThreads) embed_rows(const __grid_constant__ Embedding p) {
  const LaunchScope scope(p.clock);
  const Token token = p.tokens[blockIdx.x];
  const Basis& basis = p.table.basis;
  const int width = p.table.output.width;
  const int column = (static_cast<int>(blockIdx.y * blockDim.x) + thread_index()) * kOctet;
  Octet octet =
      join_quads(read_weights(p.table, token, column), read_weights(p.table, token, column + 4));
  if (basis.signs != nullptr) {
    transform(octet, basis, column < round_up(width, kSegment),
              pointer_to<float4>(dynamic_shared()));
    if (column < width) octet.negate(basis.signs[column / kOctet]);
  }
  float* row = p.table.output.rows + int64_t{blockIdx.x} * width;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if (column + i < width) row[column + i] = octet.values[i];
  }
}

}  // namespace

void embed(Stream& stream, const Step& step, const Matrix& table, Rows output) {
  TERND_CHECK(output.width == table.columns && output.count <= step.row_count);
  const ProductTask task = make_task(stream.device(), table, {address(output), output.width});
  const int threads = std::max(kEmbedThreads, task.basis.block / kOctet);
  const Extent blocks{output.count, divide_up(output.width, threads * kOctet)};
  launch(stream, embed_rows, {blocks, threads, threads * int{sizeof(Octet)}}, {step.tokens, task});
}

}  // namespace ternd::cuda
