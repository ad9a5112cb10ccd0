#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/product/operands.h"

namespace ternd::cuda {

// The rank is larger for a larger logit, then for a lower expert. NaN has a place in this order
// too, so it gives a poor choice but a valid one.
__device__ __forceinline__ uint64_t rank_of(const float* logits, int expert) {
  const uint32_t bits = __float_as_uint(logits[expert] + 0.0F);  // -0 becomes 0
  const uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return uint64_t{ordered} << 32 | ~static_cast<uint32_t>(expert);
}

// The estimate is no higher than the rank of the last expert to be chosen, and seldom much lower.
// Each lane has a share of the experts, and the best ranks of `used` lanes reach the estimate.
__device__ __forceinline__ uint64_t estimate_cutoff(const Routing& routing, const float* logits) {
  uint64_t best = 0;
#pragma unroll 8
  for (int expert = lane_index(); expert < routing.count; expert += kWarpLanes) {
    const uint64_t rank = rank_of(logits, expert);
    best = rank > best ? rank : best;
  }
  int better = 0;
#pragma unroll 8
  for (int lane = 0; lane < kWarpLanes; ++lane) better += __shfl_sync(kAllLanes, best, lane) > best;
  const uint32_t last = __ballot_sync(kAllLanes, better == routing.used - 1);
  return last == 0 ? 0 : __shfl_sync(kAllLanes, best, __ffs(static_cast<int>(last)) - 1);
}

// Raises the estimate past one expert at a time, until just enough reach it.
__device__ __forceinline__ uint64_t find_cutoff(const Routing& routing, const float* logits) {
  uint64_t cutoff = estimate_cutoff(routing, logits);
  while (true) {
    int reaching = 0;
    uint64_t lowest = UINT64_MAX;
#pragma unroll 8
    for (int expert = lane_index(); expert < routing.count; expert += kWarpLanes) {
      const uint64_t rank = rank_of(logits, expert);
      reaching += rank >= cutoff;
      lowest = rank >= cutoff && rank < lowest ? rank : lowest;
    }
    if (warp_sum(reaching) <= routing.used) return cutoff;
    cutoff = warp_reduce(lowest, [](uint64_t a, uint64_t b) { return a < b ? a : b; }) + 1;
  }
}

// A warp chooses as `reference::route` does, but in the order of the experts. Each weight is still
// a logit.
__device__ __forceinline__ void choose_experts(const Routing& routing, const float* logits,
                                               ExpertChoice* choices) {
  const uint64_t cutoff = find_cutoff(routing, logits);
#pragma unroll 4
  for (int first = 0; first < routing.count; first += kWarpLanes) {
    const int expert = min(first + lane_index(), routing.count - 1);
    const bool is_chosen = rank_of(logits, expert) >= cutoff && expert == first + lane_index();
    const uint32_t chosen = __ballot_sync(kAllLanes, is_chosen);
    if (is_chosen) choices[__popc(chosen & ((1U << lane_index()) - 1))] = {expert, logits[expert]};
    choices += __popc(chosen);
  }
  __syncwarp();
}

// The same warp then takes their softmax. `to` may be `from`.
__device__ __forceinline__ void weigh_choices(const Routing& routing, const ExpertChoice* from,
                                              ExpertChoice* to) {
  const int used = routing.used;
  float largest = -INFINITY;
#pragma unroll 1
  for (int i = lane_index(); i < used; i += kWarpLanes) largest = fmaxf(largest, from[i].weight);
  largest = warp_max(largest);
  float total = 0;
#pragma unroll 1
  for (int i = lane_index(); i < used; i += kWarpLanes) total += expf(from[i].weight - largest);
  total = warp_sum(total);
#pragma unroll 1
  for (int i = lane_index(); i < used; i += kWarpLanes) {
    const float scale = routing.scales != nullptr ? routing.scales[from[i].expert] : 1;
    to[i] = {from[i].expert, expf(from[i].weight - largest) / total * scale};
  }
}

// Adds one column of a choice's result to the sum of those before it.
__device__ __forceinline__ float add_choice(const Routing& routing, int choice, int width,
                                            int column, float result, float sum) {
  const ExpertChoice chosen = routing.choices[choice];
  if (routing.biases != nullptr) result += routing.biases[chosen.expert * width + column];
  return fmaf(chosen.weight, result, sum);
}

}  // namespace ternd::cuda
