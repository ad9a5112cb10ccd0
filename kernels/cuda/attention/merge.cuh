#pragma once

#include <numbers>

#include "kernels/cuda/attention/head.cuh"
#include "kernels/cuda/attention/softmax.cuh"

// Completes the tree of spans. The last block to finish among siblings joins their results, in the
// place of the first, and goes on to their parent. The one that reaches the root writes the output.
namespace ternd::cuda::flash {

// A tile's way up the tree. Each level has one open span, which gathers the spans of that level.
struct Ascent {
  int joined = 0;  // a bit for each level whose open span the result is appended to
  int rest = 0;    // the level whose open span it then becomes; the task's own for its last tile

  __device__ Ascent(const Task& task, int tile) {
    const bool is_last = tile == task.end_tile - 1;
    tile -= task.first_tile;
    for (; rest < task.level; ++rest, tile /= kFanOut) {
      const bool is_bounded = rest < task.top_level - 1;
      const int child = is_bounded ? tile % kFanOut : tile;
      if (child > 0) joined |= 1 << rest;
      if (!is_last && !(is_bounded && child == kFanOut - 1)) break;
    }
  }

  __device__ bool joins(int level) const { return (joined >> level & 1) != 0; }
};

template <typename Head>
struct Partial {
  Head sums;
  Softmax softmax;

  // Other blocks of this launch may have written the result.
  __device__ static Partial load(const float* from, int size) {
    Partial partial;
    Head::for_dimensions(size,
                         [&](int j, int dimension) { partial.sums[j] = __ldcg(from + dimension); });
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
    for (int j = 0; j < Head::kLaneValues; ++j) sums[j] = merge(sums[j], later.sums[j]);
    softmax = merge(softmax, later.softmax);
  }
};

// One warp merges `count` partial results in order.
template <typename Head>
__device__ __forceinline__ Partial<Head> fold(const float* first, int64_t stride, int count,
                                              int size) {
  constexpr int kBatch = 32 / Head::kLaneValues;  // what the registers hold
  Partial<Head> joined = Partial<Head>::load(first, size);
#pragma unroll 1
  for (int next = 1; next < count; next += kBatch) {
    Partial<Head> parts[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (next + i < count) parts[i] = Partial<Head>::load(first + (next + i) * stride, size);
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (next + i < count) joined.append(parts[i]);
    }
  }
  return joined;
}

// One warp writes a query's output. `query` is numbered among those of its key head.
template <typename Head>
__device__ __forceinline__ void write_output(const Layer& layer, int head, int query,
                                             Partial<Head>& root, float* exchange) {
  const int size = layer.head_size;
  const bool is_turbo = layer.pages.is_turbo;
  const float unit = is_turbo                                  ? kCodeUnit * turbo::kScaleUnit
                     : layer.pages.formats[kValues].bits == 16 ? 1
                                                               : kCodeUnit;
  float total = root.softmax.total;
  if (layer.sinks != nullptr) {
    const float sink = layer.sinks[head * layer.group + query % layer.group];
    total += fast_exp2(sink * std::numbers::log2e_v<float> - root.softmax.maximum) * kLargestWeight;
  }
  const float factor = unit / total;
  Head::for_dimensions(size, [&](int j, int) { root.sums[j] *= factor; });
  if (is_turbo) {
    const Head scales = Head::load(layer.scales[kValues] + head * size, size);
    undo_mixing(root.sums, layer, exchange);
    Head::for_dimensions(size, [&](int j, int) { root.sums[j] *= scales[j]; });
  }
  const int64_t at =
      ((int64_t{query / layer.group} * layer.heads + head) * layer.group + query % layer.group) *
      size;
  if (layer.gates != nullptr) {
    const Head gates = Head::load(layer.gates + at, size);
    Head::for_dimensions(size, [&](int j, int) { root.sums[j] *= sigmoid(gates[j]); });
  }
  store_head(root.sums, layer.output + at, size);
}

// A block calls this once it has written a task's results. `exchange` is shared memory for a head,
// which is this warp's own from the first barrier on.
template <typename Head>
__device__ __forceinline__ void merge_spans(const Layer& layer, const Task& task, int head,
                                            float* exchange) {
  int32_t* counters = layer.arrivals + head * layer.arrivals_per_head + task.first_arrival;
  int span = task.span;
  int spans = task.spans;
  int stride = task.partial_stride;
#pragma unroll 1
  for (int level = task.level;; ++level) {
    const int fan_out = level < task.top_level - 1 ? kFanOut : spans;
    const int parent = span / fan_out;
    const int siblings = min(fan_out, spans - parent * fan_out);
    if (!is_last_to_arrive(counters + parent, siblings)) return;
    const int first =
        task.first_partial - task.span * task.partial_stride + parent * fan_out * stride;
#pragma unroll 1
    for (int query = warp_index(); query < task.queries; query += warp_count()) {
      float* own = layer.partial(head, first + query);
      Partial<Head> joined =
          fold<Head>(own, int64_t{stride} * layer.partial_floats(), siblings, layer.head_size);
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
