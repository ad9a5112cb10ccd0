// Flash attention over spans of pages, in floats. The plan, the pages and the tree of merges are
// those of kernels/cuda/attention; only the products differ, which need no tensor cores here.
#include "kernels/cuda/attention/merge.cuh"
#include "kernels/sycl/lines.h"

namespace ternd::sycl::flash {
namespace {

// A task's queries go through its tiles in passes. A team has the softmax of one query.
constexpr int kPassQueries = 8;
constexpr int kTeams = kPassQueries;
constexpr int kTileStrips = kTileTokens / kStripTokens;

// For each multiprocessor.
constexpr int kResidentGroups = 4;
static_assert(kResidentGroups * (kTopLevel - 1) * kPassQueries <= kResidentOpenSpans);

constexpr int kMergeWarps = 4;

// The queries' halves are in dynamic memory instead, as [dimension][query].
template <Cache kCache>
struct alignas(16) PassMemory {
  float weights[kPassQueries][kTileTokens];  // at first the scores, in powers of two
  QueryHeader headers[kPassQueries];
  Merge merges[kTopLevel][kPassQueries];
  Softmax open_spans[kTopLevel + 1][kPassQueries];
  Strip<kCache> values[kTileStrips];
};

// One dimension of all the queries.
struct Dimension {
  uint4 halves;

  __device__ float of(int query) const {
    const uint32_t words[] = {halves.x, halves.y, halves.z, halves.w};
    return from_half(static_cast<Half>(words[query / 2] >> query % 2 * 16));
  }
};

// No query's arithmetic depends on another's. A token that a query does not see has a weight of
// zero, which adds exactly nothing.
template <Cache kCache>
class Pass {
 public:
  using Memory = PassMemory<kCache>;

  __device__ Pass(const Layer& layer, const Task& task, int head, int first, Memory& memory)
      : layer_(layer),
        task_(task),
        memory_(memory),
        head_(head),
        first_(first),
        count_(min(task.queries - first, kPassQueries)),
        fragments_(layer.head_size / kFragmentSide) {}

  __device__ void run() const {
    share_queries();
    __syncthreads();
#pragma unroll 1
    for (int tile = task_.first_tile; tile < task_.end_tile; ++tile) {
      const int first = max(tile * kTileStrips, task_.first_page * kPageStrips);
      const int end = min((tile + 1) * kTileStrips, task_.last_seen / kStripTokens + 1);
      const Ascent ascent(task_, tile);
#pragma unroll 1
      for (int strip = first + team_index(); strip < end; strip += kTeams) score(strip);
      __syncthreads();
      if (team_index() < count_) close_softmax(weigh(tile), ascent);
      __syncthreads();
#pragma unroll 1
      for (int fragment = team_index(); fragment < fragments_; fragment += kTeams) {
        add_values(fragment, first, end, ascent);
      }
      __syncthreads();
    }
  }

 private:
  template <typename Visit>
  __device__ void for_queries(const Visit& visit) const {
#pragma unroll
    for (int query = 0; query < kPassQueries; ++query) {
      if (query == 0 || query < count_) visit(query);
    }
  }

  __device__ float& weight(int query, unsigned strip) const {
    return memory_.weights[query][strip % kTileStrips * kStripTokens + team_lane()];
  }

  __device__ Dimension* dimensions() const {
    return reinterpret_cast<Dimension*>(dynamic_shared());
  }

  // Each team copies its own.
  __device__ void share_queries() const {
    if (team_index() >= count_) return;
    const std::byte* query = layer_.query(head_, task_.first_query + first_ + team_index());
    const auto* halves = reinterpret_cast<const Half*>(query + sizeof(QueryHeader));
#pragma unroll 1
    for (int k = team_lane(); k < layer_.query_halves(); k += kTeamLanes) {
      reinterpret_cast<Half*>(dimensions() + k)[team_index()] = __ldg(halves + k);
    }
    const auto& header = *reinterpret_cast<const QueryHeader*>(query);
    if (team_lane() == 0) {
      memory_.headers[team_index()] = {__ldg(&header.factor), __ldg(&header.unturned)};
    }
  }

  // A lane has one token. The slots that are yet to be written give any score, even NaN.
  __device__ void score(int strip) const {
    const auto values = Strip<kCache>::find({layer_, task_.place, head_, kValues}, strip);
    if (team_lane() == 0) memory_.values[strip % kTileStrips] = values;
    const auto keys = Strip<kCache>::find({layer_, task_.place, head_, kKeys}, strip);
    float sums[kPassQueries] = {};
    float scale = keys.scale(layer_, 0);
    const bool has_bias = kCache == Cache::kTurbo && __float_as_uint(scale) >> 31 == 0;
    if constexpr (kCache == Cache::kTurbo) {
      add_bias(strip, sums);
      for_queries([&](int query) { sums[query] = has_bias ? sums[query] : 0; });
      scale = fabsf(scale) * (kCodeUnit * turbo::kScaleUnit);
    }
#pragma unroll 1
    for (int fragment = 0; fragment < fragments_; ++fragment) {
      const Line line = keys.read(fragment);
      if (kCache == Cache::kGroups) scale = keys.scale(layer_, fragment);
      const Dimension own = dimensions()[fragment * kFragmentSide + team_lane()];
      for_queries(
          [&](int query) { sums[query] = fmaf(line.dot(own.of(query)), scale, sums[query]); });
    }
    for_queries([&](int query) {
      const QueryHeader& header = memory_.headers[query];
      weight(query, strip) = fmaf(sums[query], header.factor, has_bias ? header.unturned : 0);
    });
  }

  // A key's bias is further dimensions of it: the cosines and sines of its position. Those of a
  // pair that is not exact are the same for a whole page, so the lanes divide them among
  // themselves.
  __device__ void add_bias(int strip, float (&sums)[kPassQueries]) const {
    const Bias& bias = layer_.bias;
    const float* page = bias.page_angles + int64_t{strip / kPageStrips} * bias.width;
    const Dimension* products = dimensions() + layer_.head_size;
    const auto add = [&](int k, float angle) {
      const Dimension own = products[k];
      for_queries([&](int query) { sums[query] = fmaf(own.of(query), angle, sums[query]); });
    };
#pragma unroll 1
    for (int k = team_lane(); k < bias.width; k += kTeamLanes) {
      if (!bias.is_exact(k / 2)) add(k, __ldg(page + k));
    }
    for_queries([&](int query) { sums[query] = team_sum(sums[query]); });
    const unsigned slot = strip % kPageStrips * kStripTokens + team_lane();
#pragma unroll 1
    for (int k = 2 * bias.first_exact_pair; k < min(2 * bias.end_exact_pair, bias.width); k += 2) {
      const float cosine = __ldg(page + k);
      const float sine = __ldg(page + k + 1);
      const float own_cosine = __ldg(bias.slot_angles + (k * kPageTokens + slot));
      const float negated_sine = __ldg(bias.slot_angles + ((k + 1) * kPageTokens + slot));
      add(k, fmaf(cosine, own_cosine, sine * negated_sine));
      add(k + 1, fmaf(sine, own_cosine, -cosine * negated_sine));
    }
  }

  // Turns the scores of the team's query into weights.
  __device__ Softmax weigh(int tile) const {
    const int query = team_index();
    const RowPlan& row = layer_.row_plans[(task_.first_query + first_ + query) / layer_.group];
    const Position first_seen = __ldg(&row.first_seen);
    const Position last_seen = __ldg(&row.last_seen);
    const auto seen_score = [&](int strip) {
      const Position position = tile * kTileTokens + strip * kStripTokens + team_lane();
      return position >= first_seen && position <= last_seen ? weight(query, strip) : -INFINITY;
    };
    float maximum = kNoMaximum;
#pragma unroll 2
    for (int strip = 0; strip < kTileStrips; ++strip) maximum = fmaxf(maximum, seen_score(strip));
    maximum = team_max(maximum);
    float total = 0;
#pragma unroll 2
    for (int strip = 0; strip < kTileStrips; ++strip) {
      total += weight(query, strip) = fast_exp2(seen_score(strip) - maximum) * kLargestWeight;
    }
    return {maximum, team_sum(total)};
  }

  __device__ void close_softmax(Softmax softmax, const Ascent& ascent) const {
    if (team_lane() > 0) return;
    const int query = team_index();
#pragma unroll 1
    for (int level = 0; ascent.joined >> level != 0; ++level) {
      if (!ascent.joins(level)) continue;
      const Softmax earlier = memory_.open_spans[level][query];
      const Merge merge = Merge::of(earlier.maximum, softmax.maximum);
      memory_.merges[level][query] = merge;
      softmax = merge(earlier, softmax);
    }
    memory_.open_spans[ascent.rest][query] = softmax;
    if (ascent.rest < task_.level) return;
    *reinterpret_cast<Softmax*>(open_sums(task_.level, query) + layer_.head_size) = softmax;
  }

  // The highest open span is kept where the task's result goes.
  __device__ float* open_sums(int level, int query) const {
    if (level >= task_.level - 1)
      return layer_.partial(head_, task_.first_partial + first_ + query);
    const int span = static_cast<int>(blockIdx.x) * (kTopLevel - 1) + level;
    return layer_.open_spans + int64_t{span * kPassQueries + query} * layer_.partial_floats();
  }

  // A lane has one dimension, and reads only those sums of an open span that it wrote itself.
  __device__ void add_values(int fragment, int first, int end, const Ascent& ascent) const {
    float sums[kPassQueries] = {};
#pragma unroll 1
    for (int strip = first; strip < end; ++strip) {
      const Strip<kCache> values = memory_.values[strip % kTileStrips];
      const int written = task_.last_seen + 1 - strip * kStripTokens;
      Line line = values.read(fragment);
      float scale = values.scale(layer_, fragment);
      if (written < kStripTokens) {
        if (team_lane() >= written) scale = 0;
#pragma unroll
        for (int i = 0; i < kStripTokens; ++i) line.values[i] = i < written ? line.values[i] : 0;
      }
      for_queries([&](int query) { sums[query] += line.dot(weight(query, strip) * scale); });
    }
    const unsigned dimension = fragment * kFragmentSide + team_lane();
#pragma unroll 1
    for (int query = 0; query < count_; ++query) {
      float sum = take_first(sums);
#pragma unroll 1
      for (int level = 0; ascent.joined >> level != 0; ++level) {
        if (!ascent.joins(level)) continue;
        sum = memory_.merges[level][query](open_sums(level, query)[dimension], sum);
      }
      open_sums(ascent.rest, query)[dimension] = sum;
    }
  }

  const Layer& layer_;
  const Task& task_;
  Memory& memory_;
  int head_;
  int first_;  // among the task's queries
  int count_;
  int fragments_;
};

// Calls visit(task, key head) for the group's share of the work.
template <typename Visit>
__device__ void for_own_tasks(const Layer& layer, const Visit& visit) {
  const int items = layer.tasks->list_length * layer.heads;
#pragma unroll 1
  for (int item = static_cast<int>(blockIdx.x); item < items; item += static_cast<int>(gridDim.x)) {
    visit(layer.tasks[item / layer.heads], item % layer.heads);
  }
}

template <Cache kCache>
__global__ void attend_spans(const Layer& layer) {
  TERND_SHARED(PassMemory<kCache>, memory);
  for_own_tasks(layer, [&](const Task task, int head) __device__ {
#pragma unroll 1
    for (int first = 0; first < task.queries; first += kPassQueries) {
      Pass<kCache>(layer, task, head, first, memory).run();
    }
  });
}

// This has warps, and so cannot be part of the kernel above.
template <typename Head>
__global__ void merge_tasks(const Layer& layer) {
  TERND_SHARED(float[kMergeWarps][Head::kLaneValues * kWarpLanes], exchanges);
  for_own_tasks(layer, [&](const Task& task, int head) __device__ {
    merge_spans<Head>(layer, task, head, exchanges[warp_index()]);
  });
}

template <Cache kCache>
void launch_passes(Stream& stream, const Layer& layer, const Extent& groups) {
  launch_teams(stream, attend_spans<kCache>,
               {groups, kTeams * kTeamLanes, layer.query_halves() * int{sizeof(Dimension)}}, layer);
}

}  // namespace

// A pass reads the keys and values again, so a wider task would save nothing.
bool fits_wide_tasks(const Gpu& /*device*/, const Layer& /*layer*/) { return false; }

void launch_spans(Stream& stream, const Layer& layer, int /*task_queries*/) {
  const Extent groups{kResidentGroups * stream.device().multiprocessors};
  (layer.pages.is_turbo                   ? launch_passes<Cache::kTurbo>
   : layer.pages.formats[kKeys].bits == 8 ? launch_passes<Cache::kGroups>
                                          : launch_passes<Cache::kHalves>)(stream, layer, groups);
  const Geometry merging{groups, kMergeWarps * kWarpLanes};
  if (layer.has_large_heads()) return launch(stream, merge_tasks<LargeHead>, merging, layer);
  launch(stream, merge_tasks<OrdinaryHead>, merging, layer);
}

}  // namespace ternd::sycl::flash
