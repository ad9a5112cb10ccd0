// The operations that read single rows of a matrix.
#include <algorithm>
#include <bit>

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
__device__ __forceinline__ float4 read_weights(const ProductTask& table, int width, Token token,
                                               int column) {
  const Codec& codec = table.codec;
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

// The same for eight weights, out of the table's basis. The whole block calls this.
__device__ __forceinline__ Octet read_plain_weights(const ProductTask& table, int width,
                                                    Token token, int column) {
  const Basis& basis = table.basis;
  Octet octet = join_quads(read_weights(table, width, token, column),
                           read_weights(table, width, token, column + 4));
  if (basis.signs != nullptr) {
    transform(octet, basis, column < round_up(width, kSegment),
              pointer_to<float4>(dynamic_shared()));
    if (column < width) octet.negate(basis.signs[column / kOctet]);
  }
  return octet;
}

// The grid is [part of a row][row].
__global__ void __launch_bounds__(kMaxThreads)
    embed_rows(const __grid_constant__ Large<Embedding> p) {
  const LaunchScope scope(p.clock);
  const Token token = p.tokens[blockIdx.x];
  const int width = p.table.output.width;
  const int column = (static_cast<int>(blockIdx.y * blockDim.x) + thread_index()) * kOctet;
  const Octet octet = read_plain_weights(p.table, width, token, column);
  float* row = p.table.output.rows + int64_t{blockIdx.x} * width;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if (column + i < width) row[column + i] = octet.values[i];
  }
}

constexpr int kListedTokens = 8;  // in a block

struct ListedProduct {
  Input input;
  ProductTask task;
  const int32_t* rows = nullptr;  // any beyond the list are negative
  LaunchClock* clock = nullptr;

  bool operator==(const ListedProduct&) const = default;
};

// A thread's share of a token's product with a row, and of the squares of its input.
struct ListedSums {
  float product = 0;
  float squares = 0;
};

// The grid is [group of tokens][listed row]. The input stays in floats.
__global__ void __launch_bounds__(kMaxThreads)
    multiply_listed_rows(const __grid_constant__ Large<ListedProduct> p) {
  const LaunchScope scope(p.clock);
  const Input& input = p.input;
  const int row = p.rows[blockIdx.x];
  if (row < 0) return;
  const int first_token = static_cast<int>(blockIdx.y) * kListedTokens;
  const int tokens = min(input.count - first_token, kListedTokens);
  ListedSums sums[kListedTokens];
#pragma unroll 1
  for (int first = 0; first < input.width; first += static_cast<int>(blockDim.x) * kOctet) {
    const int column = first + thread_index() * kOctet;
    const int from = unpermuted(p.task.basis, column, input.width);
    Octet weights = read_plain_weights(p.task, input.width, row, column);
    if (input.norm_weights != nullptr) {
      weights.multiply(read_octet(input.norm_weights, from, input.width));
    }
#pragma unroll
    for (int token = 0; token < kListedTokens; ++token) {
      if (token >= tokens) break;
      const Octet octet =
          read_octet(input.rows + int64_t{first_token + token} * input.width, from, input.width);
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        sums[token].product = fmaf(weights.values[i], octet.values[i], sums[token].product);
        sums[token].squares = fmaf(octet.values[i], octet.values[i], sums[token].squares);
      }
    }
  }

  __syncthreads();
  auto* of_warps = pointer_to<ListedSums>(dynamic_shared());
#pragma unroll
  for (int token = 0; token < kListedTokens; ++token) {
    if (token >= tokens) break;
    const ListedSums own{warp_sum(sums[token].product), warp_sum(sums[token].squares)};
    if (lane_index() == 0) of_warps[warp_index() * kListedTokens + token] = own;
  }
  __syncthreads();
  if (thread_index() >= tokens) return;
  ListedSums total;
  for (int warp = 0; warp < warp_count(); ++warp) {
    total.product += of_warps[warp * kListedTokens + thread_index()].product;
    total.squares += of_warps[warp * kListedTokens + thread_index()].squares;
  }
  if (input.norm_weights != nullptr) {
    total.product /= sqrtf(total.squares / static_cast<float>(input.width) + input.epsilon);
  }
  Destination(p.task.output, first_token + thread_index(), row).write(p.task.output, total.product);
}

int row_threads(const ProductTask& task) {
  return std::max(kEmbedThreads, task.basis.block / kOctet);
}

}  // namespace

// The list is padded, so that the launch seldom changes as the list grows.
void multiply_listed(Stream& stream, const ProductInput& input, const Product& product,
                     std::span<const int32_t> listed) {
  constexpr size_t kFewestRows = 16;
  TERND_CHECK(!input.gates && !product.bias);
  if (listed.empty()) return;
  TERND_CHECK(listed.front() >= 0 && listed.back() < product.matrix.rows);
  const size_t count = std::bit_ceil(std::max(listed.size(), kFewestRows));
  const Stream::Staged<int32_t> rows = stream.stage_array<int32_t>(count);
  std::fill(std::ranges::copy(listed, rows.host).out, rows.host + count, -1);
  const ProductTask task = make_task(stream.device(), product.matrix,
                                     {address(product.output), product.output.width, nullptr,
                                      product.accumulate ? Combine::kAdd : Combine::kReplace});
  const int threads = row_threads(task);
  const Extent blocks{static_cast<int>(count), divide_up(input.rows.count, kListedTokens)};
  launch(stream, multiply_listed_rows, {blocks, threads, threads * int{sizeof(Octet)}},
         {make_input(input), task, rows.device});
}

void embed(Stream& stream, const Step& step, const Matrix& table, Rows output) {
  TERND_CHECK(output.width == table.columns && output.count <= step.row_count);
  const ProductTask task = make_task(stream.device(), table, {address(output), output.width});
  const int threads = row_threads(task);
  const Extent blocks{output.count, divide_up(output.width, threads * kOctet)};
  launch(stream, embed_rows, {blocks, threads, threads * int{sizeof(Octet)}}, {step.tokens, task});
}

}  // namespace ternd::cuda
