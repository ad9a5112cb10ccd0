#pragma once

#include "kernels/cuda/device.cuh"

namespace ternd::cuda {

// Combines the values of all of a block's kThreads threads, which all get the same bits. `partial`
// is shared memory with a place for each warp, and is free again on return.
template <int kThreads, typename T, typename Combine>
__device__ __forceinline__ T block_reduce(T value, T* partial, Combine combine) {
  constexpr int kWarps = kThreads / kWarpLanes;
  value = warp_reduce(value, combine);
  if (lane_index() == 0) partial[warp_index()] = value;
  __syncthreads();
  value = partial[0];
#pragma unroll
  for (int warp = 1; warp < kWarps; ++warp) value = combine(value, partial[warp]);
  __syncthreads();
  return value;
}

}  // namespace ternd::cuda
