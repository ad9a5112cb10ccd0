#pragma once

#include "kernels/cuda/attention/head.cuh"
#include "kernels/cuda/attention/softmax.cuh"

// Completes the tree of spans. The last block to finish among siblings joins their results, in the
// place of the first, and goes on to their parent. The one that reaches the root writes the output.
namespace ternd::cuda::flash {

struct Partial {
  Head sums;
  Softmax softmax;

  // Other blocks of this launch may have written the result.
  __device__ static Partial load(const float* from, int size) {
    Partial partial;
    for_dimensions(size, [&](int j, int dimension) { partial.sums[j] = __ldcg(from + dimension); });
    const float2 softmax = __ldcg(reinterpret_cast<const float2*>(from + size));
    partial.softmax = {softmax.x, softmax.y};
    return partial;
  }

  __device__ void store(float* to, int size) const {
    __syncwarp();  // every lane has read the old softmax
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

// One warp merges `count` partial results in order.
__device__ __forceinline__ Partial fold(const float* first, int64_t stride, int count, int size) {
  constexpr int kBatch = kFanOut / 2;
  Partial joined = Partial::load(first, size);
#pragma unroll 1
  for (int next = 1; next < count; next += kBatch) {
    Partial parts[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (next + i < count) parts[i] = Partial::load(first + (next + i) * stride, size);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (next + i < count) joined.append(parts[i]);
    }
  }
  return joined;
}

// One warp writes a query's output. `query` is numbered among those of its key head.
__device__ __forceinline__ void write_output(const Layer& layer, int head, int query, Partial& root,
                                             float* exchange) {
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
  const int64_t at =
      ((int64_t{query / layer.group} * layer.heads + head) * layer.group + query % layer.group) *
      size;
  if (layer.gates != nullptr) {
    const Head gates = load_head(layer.gates + at, size);
    for_dimensions(size, [&](int j, int) { root.sums[j] *= sigmoid(gates[j]); });
  }
  store_head(root.sums, layer.output + at, size);
}

// A block calls this once it has written a task's results. `exchange` is shared memory for a head,
// which is this warp's own from the first barrier on.
__device__ __forceinline__ void merge_spans(const Layer& layer, const Task& task, int head,
                                            float* exchange) {
  int32_t* counters = layer.arrivals + head * layer.arrivals_per_head + task.first_arrival;
  int span = task.span;
  int spans = task.spans;
  int stride = task.partial_stride;
#pragma unroll 1
  for (int level = task.level;; ++level) {
    const int fan_out = level < kTopLevel - 1 ? kFanOut : spans;
    const int parent = span / fan_out;
    const int siblings = min(fan_out, spans - parent * fan_out);
    if (!is_last_to_arrive(counters + parent, siblings)) return;
    const int first =
        task.first_partial - task.span * task.partial_stride + parent * fan_out * stride;
#pragma unroll 1
    for (int query = warp_index(); query < task.queries; query += warp_count()) {
      float* own = layer.partial(head, first + query);
      Partial joined =
          fold(own, int64_t{stride} * layer.partial_floats(), siblings, layer.head_size);
      if (spans <= fan_out) {
        write_output(layer, head, task.first_query + query, joined, exchange);
      } else {
        joined.store(own, layer.head_size);
      }
    }
    if (spans <= fan_out) return;
    span = parent;
    spans = divide_up(spans, fan_out);
    counters += spans;
    stride *= fan_out;
  }
}

}  // namespace ternd::cuda::flash
