#pragma once

// All the arithmetic that needs more than a float. An Arc card has no `double`, so SYCL has
// definitions of its own.
#ifdef TERND_SYCL
#include "kernels/sycl/narrow.h"
#else

#include <numbers>

#include "kernels/cuda/device.cuh"

namespace ternd::cuda {

using Wide = double;

// The angle position * frequency over pi, less its whole turns. A float angle is coarse deep in a
// context.
__device__ __forceinline__ float half_turns(Position position, float frequency) {
  const double turns = position * double{frequency} * (std::numbers::inv_pi / 2);
  return static_cast<float>(2 * (turns - rint(turns)));
}

// SamplingNoise::operator(), which only the host can call.
__device__ inline Wide gumbel(uint32_t bits) { return -log(-log1p(-(bits + 0.5) * 0x1p-32)); }

__device__ __forceinline__ Wide tempered_gap(float logit, float peak, float temperature) {
  return (double{logit} - peak) / temperature;
}

// Whether part < share * whole, with no rounding.
__device__ __forceinline__ bool is_below_share(float part, float share, float whole) {
  return part < double{share} * whole;
}

// The least integer that reaches share * total, or that exceeds it. The share is from 0 to 1.
__device__ __forceinline__ int count_of_share(float share, int total, bool exceeds) {
  const double wanted = double{share} * total;
  return exceeds ? static_cast<int>(wanted) + 1 : static_cast<int>(ceil(wanted));
}

}  // namespace ternd::cuda
#endif
