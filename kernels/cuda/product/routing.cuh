#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/product/operands.h"

namespace ternd::cuda {

// Larger for a larger logit, then for a lower expert. NaN has a place in this order too, so it
// gives a poor choice but a valid one.
__device__ __forceinline__ uint64_t rank_of(const float* logits, int expert) {
  const uint32_t bits = __float_as_uint(logits[expert] + 0.0F);  // -0 becomes 0
  const uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return uint64_t{ordered} << 32 | ~static_cast<uint32_t>(expert);
}

// A warp does what `reference::route` does, and writes the choices in the order of the experts.
__device__ __forceinline__ void route(const Routing& routing, const float* logits,
                                      Choice* choices) {
  uint64_t last_rank = UINT64_MAX;
  uint64_t highest_allowed = UINT64_MAX;
  float largest = 0;
  float total = 0;
#pragma unroll 1
  for (int place = 0; place < routing.used; ++place) {
    uint64_t best = 0;
#pragma unroll 4
    for (int expert = lane_index(); expert < routing.count; expert += kWarpLanes) {
      const uint64_t rank = rank_of(logits, expert);
      if (rank <= highest_allowed && rank > best) best = rank;
    }
    last_rank = warp_reduce(best, [](uint64_t a, uint64_t b) { return a < b ? b : a; });
    highest_allowed = last_rank - 1;
    const float logit = logits[~static_cast<uint32_t>(last_rank)];
    if (place == 0) largest = logit;
    total += expf(logit - largest);
  }
#pragma unroll 1
  for (int first = 0; first < routing.count; first += kWarpLanes) {
    const int expert = first + lane_index();
    const bool is_chosen = expert < routing.count && rank_of(logits, expert) >= last_rank;
    const uint32_t chosen = __ballot_sync(kAllLanes, is_chosen);
    if (is_chosen) {
      choices[__popc(chosen & ((1U << lane_index()) - 1))] = {
          expert, expf(logits[expert] - largest) / total};
    }
    choices += __popc(chosen);
  }
}

}  // namespace ternd::cuda
