#include "kernels/cuda/attention/head.cuh"
#include "kernels/cuda/attention/softmax.cuh"

// Completes each query's tree of spans, and turns its root into the output.
namespace ternd::cuda::flash {
namespace {

struct MergeParameters {
  Layer layer;
  float* output;

  bool operator==(const MergeParameters&) const = default;
};

struct Partial {
  Head sums;
  Softmax softmax;

  __device__ static Partial load(const float* from, int size) {
    return {load_head(from, size), *reinterpret_cast<const Softmax*>(from + size)};
  }

  __device__ void store(float* to, int size) const {
    store_head(sums, to, size);
    if (lane_index() == 0) *reinterpret_cast<Softmax*>(to + size) = softmax;
  }

  __device__ void append(const Partial& later) {
    const Merge merge = Merge::of(softmax.maximum, later.softmax.maximum);
#pragma unroll
    for (int j = 0; j < kLaneValues; ++j) sums[j] = merge(sums[j], later.sums[j]);
    softmax = merge(softmax, later.softmax);
  }
};

// Of 1 to kFanOut results, all loaded before the first is needed.
__device__ __forceinline__ Partial fold(const float* first, int64_t stride, int count, int size) {
  Partial parts[kFanOut] = {};
#pragma unroll
  for (int i = 0; i < kFanOut; ++i) {
    if (i < count) parts[i] = Partial::load(first + i * stride, size);
  }
#pragma unroll
  for (int i = 1; i < kFanOut; ++i) {
    if (i < count) parts[0].append(parts[i]);
  }
  return parts[0];
}

__device__ __forceinline__ void write_output(const Layer& layer, int head, Partial& root,
                                             float* exchange, float* output) {
  const int size = layer.head_size;
  const bool is_turbo = layer.pages.is_turbo;
  const float unit = is_turbo                                  ? kCodeUnit * turbo::kScaleUnit
                     : layer.pages.formats[kValues].bits == 16 ? 1
                                                               : kCodeUnit;
  const float factor = unit / root.softmax.total;
  for_dimensions(size, [&](int j, int) { root.sums[j] *= factor; });
  if (is_turbo) {
    const Head scales = load_head(layer.scales[kValues] + head * size, size);
    undo_mixing(root.sums, layer, exchange);
    for_dimensions(size, [&](int j, int) { root.sums[j] *= scales[j]; });
  }
  store_head(root.sums, output, size);
}

// A block takes one query. For each span of level 2 its warps make those of level 1, and the first
// warp joins them.
__global__ void __launch_bounds__(kFanOut* kWarpLanes, 2)
    merge_spans(const __grid_constant__ MergeParameters p) {
  constexpr int kChildFloats = kMaxHeadSize + sizeof(Softmax) / sizeof(float);
  __shared__ __align__(8) float children[kFanOut * kChildFloats];
  const Layer& layer = p.layer;
  const int size = layer.head_size;
  const int query_head = static_cast<int>(blockIdx.y);
  const int head = query_head / layer.group;
  const RowPlan row = layer.row_plans[blockIdx.x];
  const float* partials = layer.partial(head, row.first_partial + query_head % layer.group);
  const int64_t stride = int64_t{row.partial_stride} * layer.partial_floats();
  const int per_child = row.level < 1 ? kFanOut : 1;
  const int per_span = row.level < 2 ? kFanOut * per_child : 1;
  const int warps = static_cast<int>(blockDim.x) / kWarpLanes;

  Partial root{};
  for (int first = 0; first < row.spans; first += per_span) {
    const int count = divide_up(min(per_span, row.spans - first), per_child);
    if (first > 0) __syncthreads();
    for (int child = warp_index(); child < count; child += warps) {
      const int from = first + child * per_child;
      fold(partials + from * stride, stride, min(per_child, row.spans - from), size)
          .store(children + child * kChildFloats, size);
    }
    __syncthreads();
    if (warp_index() > 0) continue;
    const Partial span = fold(children, kChildFloats, count, size);
    if (first == 0) {
      root = span;
    } else {
      root.append(span);
    }
  }
  if (warp_index() > 0) return;
  const int64_t query = int64_t{blockIdx.x} * gridDim.y + query_head;
  write_output(layer, head, root, children, p.output + query * size);
}

}  // namespace

void launch_merge(Stream& stream, const Layer& layer, float* output) {
  const int query_heads = layer.heads * layer.group;
  // Many queries have few spans each, and fill the device with a warp apiece.
  const int warps = layer.rows * query_heads > span_blocks(stream.device()) ? 1 : kFanOut;
  launch(stream, merge_spans, {{layer.rows, query_heads}, warps * kWarpLanes}, {layer, output});
}

}  // namespace ternd::cuda::flash
