#pragma once

#include "kernels/cuda/device.cuh"

// The kernels that are written for Intel run sub-groups of 16 lanes, which are called teams here.
// A lane then has twice the registers that it has in a warp, and reading another lane's register by
// a constant index takes no instruction.
namespace ternd::sycl {

inline constexpr int kTeamLanes = 16;

__device__ inline int team_lane() { return static_cast<int>(own_warp().get_local_linear_id()); }
__device__ inline int team_index() { return static_cast<int>(own_warp().get_group_linear_id()); }
__device__ inline int team_count() { return static_cast<int>(blockDim.x) / kTeamLanes; }

// The whole team names the same lane.
template <typename T>
__device__ T from_lane(T value, int lane) {
  return api::group_broadcast(own_warp(), value, lane);
}

// The order of the sum is the device's, and always the same.
template <typename T>
__device__ T team_sum(T value) {
  return api::reduce_over_group(own_warp(), value, api::plus<T>());
}

__device__ inline float team_max(float value) {
  return api::reduce_over_group(own_warp(), value, api::maximum<float>());
}

// Gives the first value and moves the others down. A loop can so go through an array that is in
// registers, which an index that varies would move to memory.
template <int kCount>
__device__ float take_first(float (&values)[kCount]) {
  const float first = values[0];
#pragma unroll
  for (int i = 1; i < kCount; ++i) values[i - 1] = values[i];
  return first;
}

}  // namespace ternd::sycl

#define launch_teams(stream, kernel, ...) \
  launch_kernel<kernel, kTeamLanes>(stream, #kernel, __VA_ARGS__)
