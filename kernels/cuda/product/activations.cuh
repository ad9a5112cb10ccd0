#pragma once

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/product/operands.h"
#include "kernels/reference/product.h"

// Norm, change of basis and quantization, in registers. No result depends on the number of threads,
// whose octets must make whole Hadamard blocks. `exchange` is shared memory with an octet for each
// of them.
namespace ternd::cuda {

// A float with this added has its nearest integer in its low bits, if that is below 2^22.
inline constexpr float kIntegerBias = 0x1.8p23F;
inline constexpr int32_t kIntegerBiasBits = 0x4b400000;

struct Octet {
  float values[kOctet] = {};

  __device__ __forceinline__ float4 quad(int index) const {
    const float* first = &values[4 * index];
    return make_float4(first[0], first[1], first[2], first[3]);
  }

  __device__ __forceinline__ void multiply(const Octet& factors) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) values[i] *= factors.values[i];
  }

  __device__ __forceinline__ void multiply(float factor) {
#pragma unroll
    for (float& value : values) value *= factor;
  }

  // Negates the values whose bits are set.
  __device__ __forceinline__ void negate(uint32_t bits) {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      values[i] = __uint_as_float(__float_as_uint(values[i]) ^ (bits << (31 - i) & 0x80000000));
    }
  }

  __device__ __forceinline__ float largest() const {
    float magnitude = 0;
#pragma unroll
    for (const float value : values) magnitude = fmaxf(magnitude, fabsf(value));
    return magnitude;
  }
};

__device__ __forceinline__ Octet join_quads(float4 a, float4 b) {
  return {{a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w}};
}

// Values beyond the row's width are zeros.
__device__ __forceinline__ Octet read_octet(const float* row, int column, int width) {
  if (column + kOctet <= width && reinterpret_cast<uintptr_t>(row) % sizeof(float4) == 0) {
    const auto* quads = reinterpret_cast<const float4*>(row + column);
    return join_quads(quads[0], quads[1]);
  }
  Octet octet;
#pragma unroll
  for (int i = 0; i < kOctet; ++i) {
    if (column + i < width) octet.values[i] = row[column + i];
  }
  return octet;
}

// What the norm or the gate multiplies a token's row by. The whole block calls this, and `exchange`
// must also have a float for each segment.
__device__ __forceinline__ float row_factor(const Input& input, int token, float4* exchange) {
  if (input.gates != nullptr) return sigmoid(input.gates[token]);
  if (input.norm_weights == nullptr) return 1;
  const float* row = input.rows + int64_t{token} * input.width;
  auto* partial_sums = reinterpret_cast<float*>(exchange);
#pragma unroll 1
  for (int segment = warp_index(); segment < input.segments(); segment += warp_count()) {
    const Octet octet = read_octet(row, segment * kSegment + lane_index() * kOctet, input.width);
    float sum = 0;
#pragma unroll
    for (const float value : octet.values) sum = fmaf(value, value, sum);
    sum = warp_sum(sum);
    if (lane_index() == 0) partial_sums[segment] = sum;
  }
  __syncthreads();
  float sum = 0;
#pragma unroll 1
  for (int i = lane_index(); i < input.segments(); i += kWarpLanes) sum += partial_sums[i];
  return 1 / sqrtf(warp_sum(sum) / static_cast<float>(input.width) + input.epsilon);
}

// The upper of two threads gets other - own, and the lower other + own.
__device__ __forceinline__ float butterfly(float own, float other, int distance) {
  return fmaf((thread_index() & distance) != 0 ? -1.0F : 1.0F, own, other);
}

__device__ __forceinline__ void transform_in_warp(Octet& octet, int block) {
#pragma unroll
  for (int stride = 1; stride < kOctet; stride *= 2) {
    if (stride >= block) break;
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if ((i & stride) != 0) continue;
      const float sum = octet.values[i] + octet.values[i + stride];
      octet.values[i + stride] = octet.values[i] - octet.values[i + stride];
      octet.values[i] = sum;
    }
  }
#pragma unroll 1
  for (int distance = 1; distance < min(block / kOctet, kWarpLanes); distance *= 2) {
#pragma unroll
    for (float& value : octet.values) {
      value = butterfly(value, __shfl_xor_sync(kAllLanes, value, distance), distance);
    }
  }
}

// The Hadamard transform of the block's octets, in the order of its threads. A warp that is not
// active only keeps the barriers.
__device__ __forceinline__ void transform(Octet& octet, const Basis& basis, bool is_active,
                                          float4* exchange) {
  if (is_active) transform_in_warp(octet, basis.block);
  float4* second = exchange + blockDim.x;
#pragma unroll 1
  for (int distance = kWarpLanes; distance < basis.block / kOctet; distance *= 2) {
    __syncthreads();
    if (is_active) {
      exchange[thread_index()] = octet.quad(0);
      second[thread_index()] = octet.quad(1);
    }
    __syncthreads();
    if (!is_active) continue;
    const Octet other =
        join_quads(exchange[thread_index() ^ distance], second[thread_index() ^ distance]);
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      octet.values[i] = butterfly(octet.values[i], other.values[i], distance);
    }
  }
  octet.multiply(basis.scale);
}

__device__ __forceinline__ int unpermuted(const Basis& basis, int column, int width) {
  if (basis.head_size == 0 || column >= width) return column;
  const int head = column / basis.head_size;
  const int from = head % basis.per_key_head * basis.key_heads + head / basis.per_key_head;
  return column + (from - head) * basis.head_size;
}

// The values from `column` on that a matrix in this basis multiplies. The whole block calls this.
__device__ __forceinline__ Octet prepare_octet(const Input& input, const Basis& basis,
                                               const float* row, int column, float factor,
                                               bool is_active, float4* exchange) {
  Octet octet;
  if (is_active) {
    const int from = unpermuted(basis, column, input.width);
    octet = read_octet(row, from, input.width);
    Octet weights;
    uint32_t signs = 0;
    if (input.norm_weights != nullptr) weights = read_octet(input.norm_weights, from, input.width);
    if (basis.signs != nullptr) signs = basis.signs[column / kOctet];
    octet.multiply(factor);
    if (input.norm_weights != nullptr) octet.multiply(weights);
    if (basis.signs != nullptr) octet.negate(signs);
  }
  if (basis.signs != nullptr) transform(octet, basis, is_active, exchange);
  return octet;
}

struct QuantizedOctet {
  uint2 integers;
  float scale;
};

// A whole warp quantizes as `reference::quantize_group` does.
__device__ __forceinline__ QuantizedOctet quantize(const Octet& octet, int group) {
  float largest = octet.largest();
#pragma unroll 1
  for (int distance = 1; distance < group / kOctet; distance *= 2) {
    largest = fmaxf(largest, __shfl_xor_sync(kAllLanes, largest, distance));
  }
  const float inverse = largest < reference::kSmallestMagnitude ? 0 : 127 / largest;
  const auto pair = [&](int first) {
    return permute_bytes(__float_as_uint(octet.values[first] * inverse + kIntegerBias),
                         __float_as_uint(octet.values[first + 1] * inverse + kIntegerBias), 0x40);
  };
  return {
      make_uint2(permute_bytes(pair(0), pair(2), 0x5410), permute_bytes(pair(4), pair(6), 0x5410)),
      largest / 127};
}

}  // namespace ternd::cuda
