#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/step.h"

// All of Gated DeltaNet but its recurrence: the convolution before it, and the norm after it. Each
// is the work of a warp on one head of one token, and gives the same bits in whichever kernel.
namespace ternd::cuda::delta {

// A head is a float4 for each lane of a warp.
inline constexpr int kHeadQuads = kDeltaHeadSize / 4;
static_assert(kHeadQuads == kWarpLanes);

inline constexpr int kPastTaps = kConvolutionTaps - 1;

enum Part { kQuery, kKey, kValue, kParts };

struct Layer {
  const Batch::Run* runs;
  const Position* positions;
  const PageId* pages;
  int run_count;
  const float4* mixed;
  float4* convolved;  // in the layout of `mixed`; null if the recurrence convolves for itself
  const float4* gates;
  const float* alphas;
  const float* betas;
  float4* output;          // or null
  float4* recorded_mixed;  // this and the next two are null without a record
  float* recorded_alphas;
  float* recorded_betas;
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
  LaunchClock* clock;

  bool operator==(const Layer&) const = default;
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

__device__ __forceinline__ float4 silu_of(float4 quad) {
  return each([](float x) { return silu(x); }, quad);
}

__device__ __forceinline__ float head_squares(float4 q) {
  return warp_sum(fmaf(q.x, q.x, q.y * q.y) + fmaf(q.z, q.z, q.w * q.w));
}

// The index of this lane's quad, in rows that have `heads` heads.
__device__ __forceinline__ int64_t quad_at(int row, int head, int heads) {
  return (int64_t{row} * heads + head) * kHeadQuads + lane_index();
}

// Normalises and gates the recurrence's output in place. Other blocks of this launch may have
// written it.
__device__ __forceinline__ void normalise_output(const Layer& p, int row, int value_head) {
  const int64_t at = quad_at(row, value_head, p.layout.value_heads);
  const float4 quad = __ldcg(p.output + at);
  const float4 gate = times(silu_of(p.gates[at]), p.norm[lane_index()]);
  const float scale = 1 / sqrtf(head_squares(quad) / kDeltaHeadSize + p.epsilon);
  p.output[at] = times(times(quad, splat(scale)), gate);
}

// One sequence's part of the layer. Tokens are counted from the start of its run, and heads among
// the query, key and value heads together.
struct Sequence {
  const Layer& p;
  Batch::Run run;
  bool is_new = p.positions[run.first_row] == 0;

  __device__ float4* block(int number) const {
    number += p.first_block;
    const PageId page = p.pages[run.state_table + number / p.blocks_per_page];
    return reinterpret_cast<float4*>(p.pool + page * p.page_stride +
                                     number % p.blocks_per_page * kStateBlockBytes);
  }

  // This lane's quad of the oldest tap.
  __device__ float4* history(int head) const {
    return block(p.layout.strip_blocks() + head / StateLayout::kHistoriesPerBlock) +
           head % StateLayout::kHistoriesPerBlock * kPastTaps * kHeadQuads + lane_index();
  }

  __device__ int64_t mixed_at(int token, int head) const {
    return quad_at(run.first_row + token, head, p.layout.mixed_heads());
  }

  // A token's input to the convolution. Negative tokens come from the history. With a branch here,
  // each tap would wait for the load of the one before.
  __device__ float4 input(const float4* past, int token, int head) const {
    const bool is_past = token < 0;
    const float4* start = is_past ? past : p.mixed;
    const float4 quad = start[is_past ? (kPastTaps + token) * kHeadQuads : mixed_at(token, head)];
    return is_past && is_new ? splat(0) : quad;
  }

  // The result has been through the activation and, for a query or a key, the norm.
  __device__ float4 convolve(int token, int head) const {
    const float4* past = history(head);
    const float4* taps = p.convolution + head * kHeadQuads + lane_index();
    float4 sum = splat(0);
#pragma unroll
    for (int tap = 0; tap < kConvolutionTaps; ++tap) {
      sum = each([](float x, float y, float z) { return fmaf(x, y, z); },
                 taps[tap * p.layout.mixed_heads() * kHeadQuads],
                 input(past, token - kPastTaps + tap, head), sum);
    }
    const float4 quad = silu_of(sum);
    if (head >= kValue * p.layout.key_heads) return quad;
    const float length = head < p.layout.key_heads ? 1 / sqrtf(kDeltaHeadSize) : 1;
    return times(quad, splat(length / sqrtf(head_squares(quad) + p.epsilon)));
  }

  __device__ void store_history(int head) const {
    float4* past = history(head);
    float4 last[kPastTaps];
#pragma unroll
    for (int tap = 0; tap < kPastTaps; ++tap) {
      last[tap] = input(past, run.rows - kPastTaps + tap, head);
    }
#pragma unroll
    for (int tap = 0; tap < kPastTaps; ++tap) past[tap * kHeadQuads] = last[tap];
  }
};

}  // namespace ternd::cuda::delta
