#include "kernels/cuda/encoder.h"

#include "kernels/check.h"
#include "kernels/cuda/block_reduce.cuh"
#include "kernels/cuda/device.cuh"

namespace ternd::cuda {

// In the unnamed namespace, nvcc 12.8 would hide it, and then warn of a Staged that holds it.
struct QueryTile {
  int first_key;  // the input's first row
  int keys;
  int first_query;  // within the input
  int queries;      // of the whole input
};

namespace {

constexpr int kRowThreads = 128;

Geometry block_for_each_row(Rows rows) { return {.blocks = {rows.count}, .threads = kRowThreads}; }

struct TableRows {
  const float* table;
  const int32_t* indices;
  float* rows;
  int width;
  LaunchClock* clock;

  bool operator==(const TableRows&) const = default;
};

__global__ void __launch_bounds__(kRowThreads)
    add_listed_rows(const __grid_constant__ TableRows p) {
  const LaunchScope scope(p.clock);
  const float* from = p.table + int64_t{p.indices[blockIdx.x]} * p.width;
  float* row = p.rows + int64_t{blockIdx.x} * p.width;
  for (int k = thread_index(); k < p.width; k += kRowThreads) row[k] += from[k];
}

struct NormedRows {
  float* rows;
  const float* weights;
  const float* biases;
  int width;
  float epsilon;
  LaunchClock* clock;

  bool operator==(const NormedRows&) const = default;
};

__global__ void __launch_bounds__(kRowThreads) norm_rows(const __grid_constant__ NormedRows p) {
  const LaunchScope scope(p.clock);
  TERND_SHARED(float[kRowThreads / kWarpLanes], partial);
  const auto mean_of = [&](float sum) {
    return block_reduce<kRowThreads>(sum, partial, [](float a, float b) { return a + b; }) /
           static_cast<float>(p.width);
  };
  float* row = p.rows + int64_t{blockIdx.x} * p.width;
  float sum = 0;
  for (int k = thread_index(); k < p.width; k += kRowThreads) sum += row[k];
  const float mean = mean_of(sum);
  float squares = 0;
  for (int k = thread_index(); k < p.width; k += kRowThreads) {
    squares = fmaf(row[k] - mean, row[k] - mean, squares);
  }
  const float scale = 1 / sqrtf(mean_of(squares) + p.epsilon);
  for (int k = thread_index(); k < p.width; k += kRowThreads) {
    row[k] = fmaf((row[k] - mean) * scale, p.weights[k], p.biases[k]);
  }
}

constexpr int kRowHeads = kRowThreads / kWarpLanes;

struct TurnedHeads {
  float* rows;
  const float* norm;    // or null
  const float* angles;  // or null
  int heads;            // in a row
  int size;
  float epsilon;
  LaunchClock* clock;

  bool operator==(const TurnedHeads&) const = default;
};

// A warp has a head. The grid is [group of heads][row].
__global__ void __launch_bounds__(kRowThreads) turn_heads(const __grid_constant__ TurnedHeads p) {
  const LaunchScope scope(p.clock);
  const int index = static_cast<int>(blockIdx.y) * kRowHeads + warp_index();
  if (index >= p.heads) return;
  float* head = p.rows + (int64_t{blockIdx.x} * p.heads + index) * p.size;
  if (p.norm != nullptr) {
    float squares = 0;
    for (int k = lane_index(); k < p.size; k += kWarpLanes)
      squares = fmaf(head[k], head[k], squares);
    const float factor = 1 / sqrtf(warp_sum(squares) / static_cast<float>(p.size) + p.epsilon);
    for (int k = lane_index(); k < p.size; k += kWarpLanes) head[k] = head[k] * factor * p.norm[k];
    __syncwarp();
  }
  if (p.angles == nullptr) return;
  const float* angles = p.angles + int64_t{blockIdx.x} * p.size;
  const int pairs = p.size / 2;
  for (int k = lane_index(); k < pairs; k += kWarpLanes) {
    const float real = head[k];
    const float imaginary = head[pairs + k];
    head[k] = real * angles[k] - imaginary * angles[pairs + k];
    head[pairs + k] = real * angles[pairs + k] + imaginary * angles[k];
  }
}

struct RunMeans {
  const Batch::Run* runs;
  const float* from;
  float* to;
  int width;
  LaunchClock* clock;

  bool operator==(const RunMeans&) const = default;
};

// The grid is [part of a row][run].
__global__ void __launch_bounds__(kRowThreads) average_rows(const __grid_constant__ RunMeans p) {
  const LaunchScope scope(p.clock);
  const int k = static_cast<int>(blockIdx.y) * kRowThreads + thread_index();
  if (k >= p.width) return;
  const int rows = p.runs[blockIdx.x].rows;
  const float* column = p.from + int64_t{p.runs[blockIdx.x].first_row} * p.width + k;
  float sum = 0;
  for (int64_t row = 0; row < rows; ++row) sum += column[row * p.width];
  p.to[int64_t{blockIdx.x} * p.width + k] = sum / static_cast<float>(rows);
}

// A block takes one head of some queries of one input, and passes that input's keys through shared
// memory, a warp's worth at a time. For the scores a lane owns a key, and for the outputs a column.
// Keys are counted from the input's start, so no result depends on the rest of the batch.
constexpr int kWarpQueries = 4;
constexpr int kHeadThreads = 256;
constexpr int kTileQueries = kHeadThreads / kWarpLanes * kWarpQueries;
constexpr int kTileKeys = kWarpLanes;
constexpr int kLaneColumns = Backend::kMaxEncoderHeadSize / kWarpLanes;

struct WholeAttention {
  const QueryTile* tiles;
  const float* queries;
  const float* keys;
  const float* values;
  float* outputs;
  int width;
  int head_size;
  LaunchClock* clock;

  bool operator==(const WholeAttention&) const = default;
};

// Rows of keys are one float longer in shared memory, so that the lanes read different banks.
constexpr int shared_head_bytes(int size) {
  return int{sizeof(float)} * (kTileQueries * size + kTileKeys * (2 * size + 1));
}

// Copies `count` rows of a head to shared memory. Those from `available` on become zeros.
__device__ __forceinline__ void share_rows(const WholeAttention& p, const float* from, int count,
                                           int available, float* to, int stride) {
  for (int i = thread_index(); i < count * p.head_size; i += kHeadThreads) {
    const int row = i / p.head_size;
    const int k = i % p.head_size;
    to[row * stride + k] = row < available ? from[int64_t{row} * p.width + k] : 0;
  }
}

// The running softmax of one warp's queries.
struct WarpQueries {
  float maxima[kWarpQueries];
  float totals[kWarpQueries];
  float sums[kWarpQueries][kLaneColumns];

  // Sets this lane's key's weights, and rescales the sums to the new maxima.
  __device__ __forceinline__ void weigh(const float* queries, const float* key, int size,
                                        bool is_key, float (&weights)[kWarpQueries]) {
    float scores[kWarpQueries] = {};
    for (int k = 0; k < size; ++k) {
#pragma unroll
      for (int q = 0; q < kWarpQueries; ++q) {
        scores[q] = fmaf(queries[q * size + k], key[k], scores[q]);
      }
    }
    const float scale = 1 / sqrtf(static_cast<float>(size));
#pragma unroll
    for (int q = 0; q < kWarpQueries; ++q) {
      const float score = is_key ? scores[q] * scale : -INFINITY;
      const float largest = fmaxf(maxima[q], warp_max(score));
      const float decay = expf(maxima[q] - largest);
      weights[q] = expf(score - largest);
      maxima[q] = largest;
      totals[q] = fmaf(totals[q], decay, warp_sum(weights[q]));
#pragma unroll
      for (int i = 0; i < kLaneColumns; ++i) sums[q][i] *= decay;
    }
  }

  __device__ __forceinline__ void add_values(const float* values, int size, int keys,
                                             const float (&weights)[kWarpQueries]) {
    for (int key = 0; key < keys; ++key) {
      float columns[kLaneColumns];
#pragma unroll
      for (int i = 0; i < kLaneColumns; ++i) {
        const int k = i * kWarpLanes + lane_index();
        columns[i] = k < size ? values[key * size + k] : 0;
      }
#pragma unroll
      for (int q = 0; q < kWarpQueries; ++q) {
        const float weight = __shfl_sync(kAllLanes, weights[q], key);
#pragma unroll
        for (int i = 0; i < kLaneColumns; ++i) sums[q][i] = fmaf(weight, columns[i], sums[q][i]);
      }
    }
  }
};

// The grid is [head][tile].
__global__ void __launch_bounds__(kHeadThreads)
    attend_within_input(const __grid_constant__ WholeAttention p) {
  const LaunchScope scope(p.clock);
  const QueryTile tile = p.tiles[blockIdx.x];
  const int size = p.head_size;
  float* const queries = reinterpret_cast<float*>(dynamic_shared());
  float* const keys = queries + kTileQueries * size;
  float* const values = keys + kTileKeys * (size + 1);
  const auto place = [&](int row) {
    return int64_t{tile.first_key + row} * p.width + static_cast<int>(blockIdx.y) * size;
  };
  share_rows(p, p.queries + place(tile.first_query), kTileQueries, tile.queries - tile.first_query,
             queries, size);

  const int own_query = warp_index() * kWarpQueries;
  const int own_count = tile.queries - tile.first_query - own_query;
  WarpQueries own = {};
#pragma unroll
  for (int q = 0; q < kWarpQueries; ++q) own.maxima[q] = -INFINITY;
  for (int first = 0; first < tile.keys; first += kTileKeys) {
    const int count = min(kTileKeys, tile.keys - first);
    share_rows(p, p.keys + place(first), kTileKeys, count, keys, size + 1);
    share_rows(p, p.values + place(first), count, count, values, size);
    __syncthreads();
    if (own_count > 0) {
      float weights[kWarpQueries];
      own.weigh(queries + own_query * size, keys + lane_index() * (size + 1), size,
                lane_index() < count, weights);
      own.add_values(values, size, count, weights);
    }
    __syncthreads();
  }
#pragma unroll
  for (int q = 0; q < kWarpQueries; ++q) {
#pragma unroll
    for (int i = 0; i < kLaneColumns; ++i) {
      const int k = i * kWarpLanes + lane_index();
      if (q < own_count && k < size) {
        p.outputs[place(tile.first_query + own_query + q) + k] = own.sums[q][i] / own.totals[q];
      }
    }
  }
}

// The tiles are staged.
void launch_heads(Stream& stream, const QueryTile* tiles, int count, const EncoderHeads& heads,
                  Rows output) {
  TERND_CHECK(heads.head_size <= Backend::kMaxEncoderHeadSize);
  launch(
      stream, attend_within_input,
      {{count, output.width / heads.head_size}, kHeadThreads, shared_head_bytes(heads.head_size)},
      {tiles, address(heads.queries), address(heads.keys), address(heads.values), address(output),
       output.width, heads.head_size});
}

}  // namespace

void add_table_rows(Stream& stream, Rows table, std::span<const int32_t> indices, Rows output) {
  for (const int32_t index : indices) TERND_CHECK(index >= 0 && index < table.count);
  launch(stream, add_listed_rows, block_for_each_row(output),
         {address(table), stream.stage(indices), address(output), output.width});
}

void normalise(Stream& stream, Rows rows, const LayerNorm& norm) {
  launch(stream, norm_rows, block_for_each_row(rows),
         {address(rows), address<float>(norm.weights), address<float>(norm.biases), rows.width,
          norm.epsilon});
}

void attend_within_runs(Stream& stream, const Batch& batch, const EncoderHeads& heads,
                        Rows output) {
  int count = 0;
  for (const Batch::Run& run : batch.runs) count += divide_up(run.rows, kTileQueries);
  const Stream::Staged<QueryTile> tiles = stream.stage_array<QueryTile>(count);
  QueryTile* next = tiles.host;
  for (const Batch::Run& run : batch.runs) {
    for (int first = 0; first < run.rows; first += kTileQueries) {
      *next++ = {run.first_row, run.rows, first, run.rows};
    }
  }
  launch_heads(stream, tiles.device, count, heads, output);
}

void attend_to_all_in_floats(Stream& stream, const EncoderHeads& heads, Rows output) {
  const int count = divide_up(output.count, kTileQueries);
  const Stream::Staged<QueryTile> tiles = stream.stage_array<QueryTile>(count);
  for (int i = 0; i < count; ++i) {
    tiles.host[i] = {0, heads.keys.count, i * kTileQueries, output.count};
  }
  launch_heads(stream, tiles.device, count, heads, output);
}

void normalise_and_rotate(Stream& stream, Rows rows, int head_size, std::optional<Norm> norm,
                          std::optional<Rows> angles) {
  const int heads = rows.width / head_size;
  launch(stream, turn_heads, {{rows.count, divide_up(heads, kRowHeads)}, kRowThreads},
         {address(rows), norm ? address<float>(norm->weights) : nullptr,
          angles ? address(*angles) : nullptr, heads, head_size, norm ? norm->epsilon : 0});
}

void average_runs(Stream& stream, const Step& step, Rows from, Rows to) {
  TERND_CHECK(to.count == step.run_count);
  launch(stream, average_rows, {{to.count, divide_up(to.width, kRowThreads)}, kRowThreads},
         {step.runs, address(from), address(to), to.width});
}

}  // namespace ternd::cuda
