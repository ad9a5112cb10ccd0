#include "kernels/cuda/attention/merge.cuh"
#include "kernels/cuda/attention/outputs.cuh"
#include "kernels/cuda/attention/scores.cuh"

// Flash attention over spans of pages, for decoding, verification and prompts alike.
namespace ternd::cuda::flash {
namespace {

constexpr int kSpanThreads = kSpanWarps * kWarpLanes;
static_assert(kSpanThreads == kTileTokens);

// One block's work on one task of one key head.
template <int kQueries>
class SpanWalk {
 public:
  using Tile = flash::Tile<kQueries>;
  using TileMemory = flash::TileMemory<kQueries>;
  using Scores = flash::Scores<kQueries>;

  __device__ SpanWalk(const Layer& layer, const Task& task, int head, int warp, int octets)
      : layer_(layer),
        memory_(*reinterpret_cast<TileMemory*>(dynamic_shared())),
        task_(task),
        head_(head),
        warp_(warp),
        octets_(octets) {}

  __device__ __forceinline__ void walk(int& turn) const {
    start_queries();
    for (int tile = task_.first_tile; tile < task_.end_tile; ++tile, turn ^= 1)
      add_tile(tile, turn);
  }

 private:
  // Spare columns repeat the last query. Nothing here is still in use by the task before.
  __device__ __forceinline__ void start_queries() const {
    constexpr int kQueryThreads = kSpanThreads / kQueries;
    const int column = thread_index() / kQueryThreads;
    if (column >= octets_ * kOctet) return;
    const int index = min(column, task_.queries - 1);
    const auto* from =
        reinterpret_cast<const uint4*>(layer_.query(head_, task_.first_query + index));
    const int first = thread_index() % kQueryThreads;
#pragma unroll 1
    for (int i = first; i < layer_.query_halves() / 8; i += kQueryThreads) {
      auto* columns = reinterpret_cast<uint4*>(memory_.query_columns() + i / 2);
      start_copy(columns + 2 * column + i % 2, from + 1 + i);
    }
    if (first > 0) return;
    start_copy(reinterpret_cast<uint4*>(&memory_.queries[column].header), from);
    const RowPlan& row = layer_.row_plans[(task_.first_query + index) / layer_.group];
    memory_.queries[column].first_seen = __ldg(&row.first_seen);
    memory_.queries[column].last_seen = __ldg(&row.last_seen);
  }

  __device__ __forceinline__ void add_tile(int index, int turn) const {
    const Position first = index * kTileTokens;
    const auto strip_of = [&](int page) { return page * kPageStrips - index * kTileStrips; };
    const Tile tile{.layer = layer_,
                    .memory = memory_,
                    .turn = turn,
                    .warp = warp_,
                    .octets = octets_,
                    .first = first,
                    .first_strip = max(strip_of(task_.first_page), 0),
                    .end_strip = min(strip_of(task_.end_page), kTileStrips),
                    .own_strip = strip_of(task_.place.position / kPageTokens),
                    .tokens = task_.last_seen + 1 - first};
    const bool has_keys =
        warp_ * kWarpStrips >= tile.first_strip && warp_ * kWarpStrips < tile.end_strip;
    if (has_keys) find_strips(tile);
    end_copy_group();
    await_copies<0>();
    if (index == task_.first_tile) {
      __syncthreads();
    } else {
      __syncwarp();
    }
    const Ascent ascent(task_, index);
    share_weights(tile, has_keys, ascent);
    if (thread_index() < task_.queries) close_softmax(tile, ascent);
#pragma unroll 1
    for (int fragment = warp_; fragment < tile.fragments(); fragment += kSpanWarps) {
      close_sums(tile, ascent, fragment, Outputs<kQueries>(tile, fragment).compute());
    }
  }

  // Finds the warp's own strips, and starts to copy its page's angles.
  __device__ __forceinline__ void find_strips(const Tile& tile) const {
    const int page = (tile.first + warp_ * kWarpLanes) / kPageTokens;
    const int width = layer_.bias.width;
#pragma unroll 1
    for (int k = 4 * lane_index(); k < width; k += 4 * kWarpLanes) {
      start_copy(
          reinterpret_cast<uint4*>(memory_.page_angles(layer_, warp_) + k),
          reinterpret_cast<const uint4*>(layer_.bias.page_angles + int64_t{page} * width + k));
    }
    if (lane_index() >= 2 * kWarpStrips) return;
    const TileFinder finder{layer_, task_.place, head_, lane_index() % 2 == 0 ? kKeys : kValues};
    const int strip = warp_ * kWarpStrips + lane_index() / 2;
    std::byte*& found = tile.strip(finder.side, strip);
    if (layer_.pages.is_turbo && tile.is_own(strip)) {
      found = finder.precise(strip % kPageStrips * kStripTokens);
    } else if (layer_.pages.is_turbo && strip == 0 && tile.has_sink()) {
      found = finder.sink();
    } else {
      const int skipped = finder.format().bits < 8 ? 0 : strip % kPageStrips;
      found = finder.packed(page) + skipped * finder.format().strip_bytes;
    }
  }

  // Until the first barrier, other warps may still be summing the values of the tile before.
  __device__ __forceinline__ void share_weights(const Tile& tile, bool has_keys,
                                                const Ascent& ascent) const {
    Scores scores(tile);
    Half value_scale = 0;
    if (layer_.pages.is_turbo && has_keys && thread_index() < tile.tokens) {
      value_scale = __ldg(tile.scales(kValues, thread_index() / kStripTokens) +
                          thread_index() % kStripTokens);
    }
    if (has_keys) {
      scores.compute();
      scores.share_maxima();
    } else {
      scores.share_no_maxima();
    }
    __syncthreads();
    memory_.value_scales[thread_index()] = value_scale;
    if (has_keys) {
      scores.share_weights();
    } else {
      scores.share_no_weights();
    }
    if (thread_index() < task_.queries) share_merges(tile, ascent);
    __syncthreads();
  }

  __device__ __forceinline__ void share_merges(const Tile& tile, const Ascent& ascent) const {
    const int query = thread_index();
    float maximum = Scores::tile_maximum(tile, query);
    memory_.tile_maxima[query] = maximum;
#pragma unroll 1
    for (int level = 0; level < kTopLevel; ++level) {
      if (!ascent.joins(level)) continue;
      const float earlier = memory_.open_spans[level][query].maximum;
      memory_.merges[level][query] = Merge::of(earlier, maximum);
      maximum = fmaxf(earlier, maximum);
    }
  }

  __device__ __forceinline__ void close_softmax(const Tile& tile, const Ascent& ascent) const {
    const int query = thread_index();
    Softmax softmax{memory_.tile_maxima[query], 0};
#pragma unroll
    for (const float total : tile.memory.totals[query]) softmax.total += total;
#pragma unroll 1
    for (int level = 0; level < kTopLevel; ++level) {
      if (!ascent.joins(level)) continue;
      softmax = memory_.merges[level][query](memory_.open_spans[level][query], softmax);
    }
    if (ascent.rest < task_.level) {
      memory_.open_spans[ascent.rest][query] = softmax;
    } else {
      float* partial = open_sums(task_.level) + query * layer_.partial_floats();
      *reinterpret_cast<Softmax*>(partial + layer_.head_size) = softmax;
    }
  }

  // The highest open span is kept where the task's result goes.
  __device__ float* open_sums(int level) const {
    if (level >= task_.level - 1) return layer_.partial(head_, task_.first_partial);
    return layer_.open_spans +
           (int64_t{blockIdx.x} * (kTopLevel - 1) + level) * kQueries * layer_.partial_floats();
  }

  // A thread reads only those sums of an open span that it wrote itself.
  __device__ __forceinline__ void close_sums(const Tile& tile, const Ascent& ascent, int fragment,
                                             Sums<kQueries> sums) const {
    const auto for_sums = [&](int level, const auto& visit) {
      float* first = open_sums(level) + (fragment * kFragmentSide + lane_index() / 4 * 2);
      tile.for_queries([&](int query, int octet, int c) {
        if (query >= task_.queries) return;
        visit(query, *reinterpret_cast<float2*>(first + query * layer_.partial_floats()),
              sums.octets[octet][c], sums.octets[octet][c + 2]);
      });
    };
#pragma unroll 1
    for (int level = 0; ascent.joined >> level != 0; ++level) {
      if (!ascent.joins(level)) continue;
      for_sums(level, [&](int query, float2 earlier, float& even, float& odd) {
        const Merge merge = tile.memory.merges[level][query];
        even = merge(earlier.x, even);
        odd = merge(earlier.y, odd);
      });
    }
    for_sums(ascent.rest,
             [](int, float2& to, float even, float odd) { to = make_float2(even, odd); });
  }

  const Layer& layer_;
  TileMemory& memory_;
  const Task& task_;
  int head_;
  int warp_;
  int octets_;
};

template <int kQueries>
__global__ void __launch_bounds__(kSpanThreads, resident_span_blocks(kQueries))
    attend_spans(const __grid_constant__ Layer layer) {
  const LaunchScope scope(layer.clock);
  const int warp = uniform_warp_index();
  const int items = __ldg(&layer.tasks->list_length) * layer.heads;
  int turn = 0;
  for (int item = static_cast<int>(blockIdx.x); item < items; item += static_cast<int>(gridDim.x)) {
    const Task task = layer.tasks[item / layer.heads];
    const int head = item % layer.heads;
    // Both branches do the same arithmetic, so that decoding is compiled without the other octets.
    if (task.queries <= kOctet) {
      SpanWalk<kQueries>(layer, task, head, warp, 1).walk(turn);
    } else {
      SpanWalk<kQueries>(layer, task, head, warp, divide_up(task.queries, kOctet)).walk(turn);
    }
  }
  // Within that loop, the merge would leave the walk too few registers.
  using Head = std::conditional_t<kQueries == kLargeHeadTask, LargeHead, OrdinaryHead>;
  auto* exchange = reinterpret_cast<float*>(dynamic_shared()) + warp * layer.head_size;
  static_assert(sizeof(Columns<kQueries>) >= kSpanWarps * kFragmentSide * sizeof(float));
  for (int item = static_cast<int>(blockIdx.x); item < items; item += static_cast<int>(gridDim.x)) {
    merge_spans<Head>(layer, layer.tasks[item / layer.heads], item % layer.heads, exchange);
  }
}

// The kernel reads the step's own keys through the read-only cache, which is safe only if nothing
// writes them while it runs. So it never starts early.
template <int kQueries>
void launch_tasks(Stream& stream, const Layer& layer) {
  launch(stream, attend_spans<kQueries>,
         {.blocks = {resident_span_blocks(kQueries) * stream.device().multiprocessors},
          .threads = kSpanThreads,
          .shared_bytes = TileMemory<kQueries>::bytes(layer),
          .starts_early = false},
         layer);
}

}  // namespace

bool fits_wide_tasks(const Gpu& device, const Layer& layer) {
  return TileMemory<kWideTask>::bytes(layer) <= device.shared_bytes;
}

void launch_spans(Stream& stream, const Layer& layer, int task_queries) {
  constexpr auto largest = [](int size) {
    return Layer{.head_size = size, .bias = {.width = size}};
  };
  static_assert(TileMemory<kNarrowTask>::bytes(largest(kMaxOrdinaryHeadSize)) <= 64 << 10);
  static_assert(TileMemory<kLargeHeadTask>::bytes(largest(kMaxHeadSize)) <= 64 << 10);
  if (task_queries == kLargeHeadTask) return launch_tasks<kLargeHeadTask>(stream, layer);
  (task_queries == kWideTask ? launch_tasks<kWideTask> : launch_tasks<kNarrowTask>)(stream, layer);
}

}  // namespace ternd::cuda::flash
