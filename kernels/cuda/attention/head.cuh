#pragma once

#include "kernels/cuda/attention/layer.h"
#include "kernels/cuda/device.cuh"

// A head in the registers of one warp.
namespace ternd::cuda::flash {

// Value j of a lane is dimension 32j + lane, and 0 beyond the head's size.
template <int kMostValues>
struct WarpHead {
  static constexpr int kLaneValues = kMostValues / kWarpLanes;

  float values[kLaneValues] = {};

  // visit(j, dimension) for the lane's dimensions below `size`.
  template <typename Visit>
  __device__ __forceinline__ static void for_dimensions(int size, const Visit& visit) {
#pragma unroll
    for (int j = 0; j < kLaneValues; ++j) {
      const int dimension = j * kWarpLanes + lane_index();
      if (dimension < size) visit(j, dimension);
    }
  }

  __device__ __forceinline__ static WarpHead load(const float* from, int size) {
    WarpHead head;
    from += lane_index();
    for_dimensions(size, [&](int j, int) { head[j] = from[j * kWarpLanes]; });
    return head;
  }

  __device__ float& operator[](int j) { return values[j]; }
  __device__ float operator[](int j) const { return values[j]; }
};

// Large heads have kernels of their own, so that the others keep their registers.
using OrdinaryHead = WarpHead<kMaxOrdinaryHeadSize>;
using LargeHead = WarpHead<kMaxHeadSize>;

template <typename Head>
__device__ __forceinline__ void store_head(const Head& head, float* to, int size) {
  to += lane_index();
  Head::for_dimensions(size, [&](int j, int) { to[j * kWarpLanes] = head[j]; });
}

// Lets every lane read the whole head, from the warp's own shared memory.
template <typename Head>
__device__ __forceinline__ void share_head(const Head& head, float* exchange, int size) {
  __syncwarp();
  store_head(head, exchange, size);
  __syncwarp();
}

template <typename Head>
__device__ __forceinline__ float squared_length(const Head& head) {
  float sum = 0;
#pragma unroll
  for (const float value : head.values) sum = fmaf(value, value, sum);
  return warp_sum(sum);
}

template <typename Head>
__device__ __forceinline__ float largest_magnitude(const Head& head) {
  float largest = 0;
#pragma unroll
  for (const float value : head.values) largest = fmaxf(largest, fabsf(value));
  return warp_max(largest);
}

template <typename Head>
__device__ __forceinline__ void flip_signs(Head& head, const Layer& layer) {
#pragma unroll
  for (int j = 0; j < Head::kLaneValues; ++j) {
    if ((layer.mixing.negated[j] >> lane_index() & 1) != 0) head[j] = -head[j];
  }
}

// Sylvester's Hadamard transform of each block. Its scale also covers `mix_blocks`.
template <typename Head>
__device__ __forceinline__ void transform_blocks(Head& head, const Layer& layer) {
  const int block = layer.head_size / layer.mixing.blocks;
  for (int stride = 1; stride < min(block, kWarpLanes); stride *= 2) {
    const float sign = (lane_index() & stride) == 0 ? 1 : -1;
#pragma unroll
    for (float& value : head.values) {
      value = fmaf(value, sign, __shfl_xor_sync(kAllLanes, value, stride));
    }
  }
#pragma unroll
  for (int stride = 1; stride < Head::kLaneValues; stride *= 2) {
    if (stride * kWarpLanes >= block) break;
#pragma unroll
    for (int j = 0; j < Head::kLaneValues; ++j) {
      if ((j & stride) != 0) continue;
      const float sum = head[j] + head[j | stride];
      head[j | stride] = head[j] - head[j | stride];
      head[j] = sum;
    }
  }
  const float scale = 1 / sqrtf(static_cast<float>(layer.head_size));
#pragma unroll
  for (float& value : head.values) value *= scale;
}

__device__ __forceinline__ bool is_paley_plus(const Mixing& mixing, int row, int column) {
  if (row == 0 || column == 0) return row == 0;
  const int residue = column - row + (column < row ? mixing.blocks - 1 : 0);
  return (mixing.squares[residue / 32] >> residue % 32 & 1) != 0;
}

// Paley's transform across the blocks, for a size that is no power of two.
template <typename Head>
__device__ __forceinline__ void mix_blocks(Head& head, const Layer& layer, bool transposed,
                                           float* exchange) {
  const Mixing& mixing = layer.mixing;
  if (mixing.blocks == 1) return;
  const int block = layer.head_size / mixing.blocks;
  const int shift = __ffs(block) - 1;
  share_head(head, exchange, layer.head_size);
  head = {};
#pragma unroll 1
  for (int from = 0; from < mixing.blocks; ++from) {
    const float value = exchange[from * block + (lane_index() & (block - 1))];
    Head::for_dimensions(layer.head_size, [&](int j, int dimension) {
      const int to = dimension >> shift;
      head[j] +=
          is_paley_plus(mixing, transposed ? from : to, transposed ? to : from) ? value : -value;
    });
  }
}

template <typename Head>
__device__ __forceinline__ void apply_mixing(Head& head, const Layer& layer, float* exchange) {
  flip_signs(head, layer);
  transform_blocks(head, layer);
  mix_blocks(head, layer, false, exchange);
}

template <typename Head>
__device__ __forceinline__ void undo_mixing(Head& head, const Layer& layer, float* exchange) {
  mix_blocks(head, layer, true, exchange);
  transform_blocks(head, layer);
  flip_signs(head, layer);
}

}  // namespace ternd::cuda::flash
