#include "kernels/cuda/delta_net.h"

#include <vector>

#include "kernels/check.h"
#include "kernels/cuda/device.cuh"

// A block takes one value head of one run, and holds its state in registers from the first token
// to the last. Its warps convolve a stretch of tokens side by side, all apply those tokens in
// order, and then they normalise the outputs side by side.
namespace ternd::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarpLanes;
constexpr int kStretchTokens = 16;
constexpr int kMostArrivals = 1 << 16;

// A head is a float4 for each lane of a warp.
constexpr int kHeadQuads = kDeltaHeadSize / 4;
static_assert(kHeadQuads == kWarpLanes);

// A thread has four columns of the state, and one quad in every kRowLanes of their rows.
constexpr int kRowLanes = 8;
constexpr int kOwnQuads = kHeadQuads / kRowLanes;
constexpr int kOwnRows = 4 * kOwnQuads;
constexpr int kRowsPerStrip = kOwnRows / kStateStrips;
static_assert(kRowsPerStrip * kThreads * 4 == kStateBlockFloats);

constexpr int kPastTaps = kConvolutionTaps - 1;

enum Part { kQuery, kKey, kValue, kParts };

struct Layer {
  Step step;
  const float4* mixed;
  const float4* gates;
  const float* alphas;
  const float* betas;
  float4* output;  // or null
  const float4* convolution;
  const float* decay_rates;
  const float* decay_biases;
  const float4* norm;
  std::byte* pool;
  int32_t* arrivals;
  int64_t page_stride;
  int blocks_per_page;
  int first_block;
  StateLayout layout;
  float epsilon;

  bool operator==(const Layer&) const = default;
};

struct Stretch {
  float4 inputs[kStretchTokens][kParts][kHeadQuads];
  float4 gates[kStretchTokens][kHeadQuads];
  float4 outputs[kStretchTokens][kHeadQuads];
  float decays[kStretchTokens];
  float betas[kStretchTokens];
};

template <typename Function, typename... Quads>
__device__ __forceinline__ float4 each(Function function, Quads... quads) {
  return make_float4(function(quads.x...), function(quads.y...), function(quads.z...),
                     function(quads.w...));
}

__device__ __forceinline__ float4 splat(float x) { return make_float4(x, x, x, x); }

__device__ __forceinline__ float4 times(float4 a, float4 b) {
  return each([](float x, float y) { return x * y; }, a, b);
}

__device__ __forceinline__ float4 multiply_add(float4 a, float4 b, float4 c) {
  return each([](float x, float y, float z) { return fmaf(x, y, z); }, a, b, c);
}

__device__ __forceinline__ float4 silu_of(float4 quad) {
  return each([](float x) { return silu(x); }, quad);
}

__device__ __forceinline__ float component(float4 quad, int index) {
  return index == 0 ? quad.x : index == 1 ? quad.y : index == 2 ? quad.z : quad.w;
}

__device__ __forceinline__ float head_squares(float4 q) {
  return warp_sum(fmaf(q.x, q.x, q.y * q.y) + fmaf(q.z, q.z, q.w * q.w));
}

__device__ __forceinline__ float4 sum_over_rows(float4 quad) {
  return each([](float x) { return warp_sum<kRowLanes>(x); }, quad);
}

// A block's part of the layer. Tokens are counted from the start of its run.
struct Head {
  const Layer& p;
  Batch::Run run;
  int index;
  bool is_new;
  float4* histories[kParts] = {find_history(kQuery), find_history(kKey), find_history(kValue)};

  // Among the query, key and value heads. Value heads are tiled over the key heads.
  __device__ int source(int part) const {
    const int key_heads = p.layout.key_heads;
    return part * key_heads + (part == kValue ? index : index % key_heads);
  }

  __device__ float4* block(int number) const {
    number += p.first_block;
    const PageId page = p.step.pages[run.state_table + number / p.blocks_per_page];
    return reinterpret_cast<float4*>(p.pool + page * p.page_stride +
                                     number % p.blocks_per_page * kStateBlockBytes);
  }

  // This lane's quad of the oldest tap.
  __device__ float4* find_history(int part) const {
    const int head = source(part);
    return block(p.layout.strip_blocks() + head / StateLayout::kHistoriesPerBlock) +
           head % StateLayout::kHistoriesPerBlock * kPastTaps * kHeadQuads + lane_index();
  }

  // Of this lane, in rows that have `heads` heads.
  __device__ int64_t quad_at(int token, int head, int heads) const {
    return (int64_t{run.first_row + token} * heads + head) * kHeadQuads + lane_index();
  }

  // Before the convolution. Negative tokens are the history's. With a branch here, each tap would
  // wait for the load of the one before.
  __device__ float4 input(int part, int token) const {
    const bool is_past = token < 0;
    const float4* start = is_past ? histories[part] : p.mixed;
    const int64_t now = quad_at(token, source(part), p.layout.mixed_heads());
    const float4 quad = start[is_past ? (kPastTaps + token) * kHeadQuads : now];
    return is_past && is_new ? splat(0) : quad;
  }

  __device__ float4 convolve(int part, int token) const {
    const float4* taps = p.convolution + source(part) * kHeadQuads + lane_index();
    float4 sum = splat(0);
#pragma unroll
    for (int tap = 0; tap < kConvolutionTaps; ++tap) {
      sum = multiply_add(taps[tap * p.layout.mixed_heads() * kHeadQuads],
                         input(part, token - kPastTaps + tap), sum);
    }
    return sum;
  }

  // A warp's work. Every load comes before the first shuffle, so that they overlap.
  __device__ void prepare(int token, int slot, Stretch& stretch) const {
    const int64_t scalar = int64_t{run.first_row + token} * p.layout.value_heads + index;
    const float x = p.alphas[scalar] + p.decay_biases[index];
    const float rate = p.decay_rates[index];
    const float beta = p.betas[scalar];
    const float4 gate =
        p.output != nullptr ? p.gates[quad_at(token, index, p.layout.value_heads)] : splat(0);
    float4 parts[kParts];
#pragma unroll
    for (int part = 0; part < kParts; ++part) parts[part] = convolve(part, token);
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      float4 quad = silu_of(parts[part]);
      if (part != kValue) {
        const float length = part == kQuery ? 1 / sqrtf(kDeltaHeadSize) : 1;
        quad = times(quad, splat(length / sqrtf(head_squares(quad) + p.epsilon)));
      }
      stretch.inputs[slot][part][lane_index()] = quad;
    }
    stretch.gates[slot][lane_index()] = times(silu_of(gate), p.norm[lane_index()]);
    if (lane_index() == 0) {
      stretch.decays[slot] = expf(rate * (x > 20 ? x : log1pf(expf(x))));
      stretch.betas[slot] = sigmoid(beta);
    }
  }

  // Likewise.
  __device__ void write_output(int token, int slot, const Stretch& stretch) const {
    const float4 quad = stretch.outputs[slot][lane_index()];
    const float scale = 1 / sqrtf(head_squares(quad) / kDeltaHeadSize + p.epsilon);
    p.output[quad_at(token, index, p.layout.value_heads)] =
        times(times(quad, splat(scale)), stretch.gates[slot][lane_index()]);
  }

  // Likewise.
  __device__ void store_history(int part) const {
    float4 last[kPastTaps];
#pragma unroll
    for (int tap = 0; tap < kPastTaps; ++tap) last[tap] = input(part, run.rows - kPastTaps + tap);
#pragma unroll
    for (int tap = 0; tap < kPastTaps; ++tap) histories[part][tap * kHeadQuads] = last[tap];
  }

  // The blocks of one key head all read its history, so the last of them to finish replaces it.
  __device__ bool is_last_of_key_head() const {
    const int key_heads = p.layout.key_heads;
    const int sharers = divide_up(p.layout.value_heads - index % key_heads, key_heads);
    int32_t* arrivals = p.arrivals + blockIdx.y * key_heads + index % key_heads;
    int earlier = 0;
    if (lane_index() == 0) {
      __threadfence();
      earlier = atomicAdd(arrivals, 1);
      if (earlier == sharers - 1) *arrivals = 0;
      __threadfence();
    }
    return __shfl_sync(kAllLanes, earlier, 0) == sharers - 1;
  }
};

// In memory, the threads' rows lie side by side.
struct State {
  float4 rows[kOwnRows];

  template <typename Visit>
  __device__ __forceinline__ void with_stored(const Head& head, Visit visit) {
#pragma unroll
    for (int strip = 0; strip < kStateStrips; ++strip) {
      float4* stored = head.block(head.index * kStateStrips + strip) + thread_index();
#pragma unroll
      for (int i = 0; i < kRowsPerStrip; ++i) {
        visit(rows[strip * kRowsPerStrip + i], stored + i * kThreads);
      }
    }
  }

  // reference::delta_rule, for this thread's columns.
  __device__ __forceinline__ void apply(int slot, Stretch& stretch) {
    const int row_lane = thread_index() % kRowLanes;
    const int columns = thread_index() / kRowLanes;
    const auto own = [&](int part, int row) {
      return splat(component(stretch.inputs[slot][part][row / 4 * kRowLanes + row_lane], row % 4));
    };
    float4 recalled = splat(0);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) recalled = multiply_add(rows[i], own(kKey, i), recalled);
    const float decay = stretch.decays[slot];
    const float4 delta =
        times(splat(stretch.betas[slot]), multiply_add(splat(-decay), sum_over_rows(recalled),
                                                       stretch.inputs[slot][kValue][columns]));
    float4 output = splat(0);
#pragma unroll
    for (int i = 0; i < kOwnRows; ++i) {
      rows[i] = multiply_add(own(kKey, i), delta, times(splat(decay), rows[i]));
      output = multiply_add(rows[i], own(kQuery, i), output);
    }
    output = sum_over_rows(output);
    if (row_lane == 0) stretch.outputs[slot][columns] = output;
  }
};

__global__ void __launch_bounds__(kThreads, 1) advance_heads(const __grid_constant__ Layer p) {
  __shared__ Stretch stretch;
  const Batch::Run run = p.step.runs[blockIdx.y];
  const Head head{p, run, static_cast<int>(blockIdx.x), p.step.positions[run.first_row] == 0};
  State state;
  state.with_stored(
      head, [&](float4& row, const float4* stored) { row = head.is_new ? splat(0) : *stored; });

  for (int first = 0; first < run.rows; first += kStretchTokens) {
    const int tokens = run.rows - first < kStretchTokens ? run.rows - first : kStretchTokens;
    for (int slot = warp_index(); slot < tokens; slot += kWarps) {
      head.prepare(first + slot, slot, stretch);
    }
    __syncthreads();
    for (int slot = 0; slot < tokens; ++slot) state.apply(slot, stretch);
    __syncthreads();
    // A slot's gates are read by the warp that next writes them, so no barrier follows.
    for (int slot = warp_index(); slot < tokens && p.output != nullptr; slot += kWarps) {
      head.write_output(first + slot, slot, stretch);
    }
  }

  if (run.is_tentative) return;
  state.with_stored(head, [](const float4& row, float4* stored) { *stored = row; });
  if (warp_index() == kWarps - 1) head.store_history(kValue);
  if (warp_index() == kWarps - 2 && head.is_last_of_key_head()) {
    head.store_history(kQuery);
    head.store_history(kKey);
  }
}

}  // namespace

DeltaNet::DeltaNet(Stream& stream) : stream_(stream) {
  const std::vector<int32_t> zeros(kMostArrivals);
  constexpr int64_t kBytes = kMostArrivals * sizeof(int32_t);
  arrivals_ = reinterpret_cast<int32_t*>(stream.allocate(kBytes));
  stream.copy(zeros.data(), arrivals_, kBytes);
}

void DeltaNet::advance(const Step& step, const DeltaNetInput& input, const DeltaNetWeights& weights,
                       const StateLayer& state, std::optional<Rows> output) {
  TERND_CHECK(step.run_count * state.layout.key_heads <= kMostArrivals);
  launch(stream_, advance_heads,
         {.blocks = {state.layout.value_heads, step.run_count}, .threads = kThreads},
         {.step = step,
          .mixed = address<float4>(input.mixed.buffer),
          .gates = address<float4>(input.gates.buffer),
          .alphas = address(input.alphas),
          .betas = address(input.betas),
          .output = output ? address<float4>(output->buffer) : nullptr,
          .convolution = address<float4>(weights.convolution),
          .decay_rates = address<float>(weights.decay_rates),
          .decay_biases = address<float>(weights.decay_biases),
          .norm = address<float4>(weights.norm.weights),
          .pool = address(state.pool),
          .arrivals = arrivals_,
          .page_stride = state.page_stride,
          .blocks_per_page = static_cast<int>(state.page_stride / kStateBlockBytes),
          .first_block = state.first_block,
          .layout = state.layout,
          .epsilon = weights.norm.epsilon});
}

}  // namespace ternd::cuda
