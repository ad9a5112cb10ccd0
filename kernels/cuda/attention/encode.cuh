#pragma once

#include "kernels/cuda/attention/head.cuh"
#include "kernels/cuda/attention/pages.cuh"
#include "kernels/reference/attention.h"
#include "kernels/reference/product.h"

// A warp writes one token's head to a tile.
namespace ternd::cuda::flash {

// The Lloyd-Max levels of a turbo type with fewer than 8 bits.
struct Codebook {
  float unit;  // of the levels, in standard deviations
  int8_t levels[std::size(turbo::kLevels4)];

  bool operator==(const Codebook&) const = default;
};

__device__ __forceinline__ Half to_finite_half(float value) {
  return to_half(fminf(fmaxf(value, -reference::kLargestCached), reference::kLargestCached));
}

__device__ __forceinline__ float byte_multiplier(float largest) {
  return largest < reference::kSmallestMagnitude ? 0 : 127 / largest;
}

__device__ __forceinline__ std::byte to_byte(float value) {
  return static_cast<std::byte>(__float2int_rn(value) + 128);
}

struct TokenWriter {
  Side side;
  int size;
  int slot;

  __device__ int token() const { return slot % kStripTokens; }
  __device__ int index(int dimension) const { return element_index(side, token(), dimension); }

  __device__ void write_halves(const Head& head, std::byte* strip) const {
    for_dimensions(size, [&](int j, int dimension) {
      reinterpret_cast<Half*>(strip)[index(dimension)] = to_finite_half(head[j]);
    });
  }

  __device__ void write_groups(const Head& head, std::byte* strip) const {
    static_assert(kCacheGroupValues == kWarpLanes);
    Head largest;
#pragma unroll
    for (int j = 0; j < kLaneValues; ++j) {
      if (j * kWarpLanes < size) largest[j] = warp_max(fabsf(head[j]));
    }
    for_dimensions(size, [&](int j, int dimension) {
      strip[index(dimension)] = to_byte(head[j] * byte_multiplier(largest[j]));
      if (lane_index() > 0) return;
      strip_scales(strip, size)[j * kStripTokens + token()] = to_finite_half(largest[j] / 127);
    });
  }

  // In these two, `sign` goes to the scale.
  __device__ void write_bytes(const Head& head, float largest, float sign, std::byte* strip) const {
    const float multiplier = byte_multiplier(largest);
    for_dimensions(size, [&](int j, int dimension) {
      strip[index(dimension)] = to_byte(head[j] * multiplier);
    });
    write_scale(sign * (largest / 127), strip_scales(strip, size) + token());
  }

  __device__ void write_planes(const Head& head, const Codebook& codebook, int bits, float sign,
                               std::byte* tile) const {
    const float energy = squared_length(head);
    const float step = sqrtf(energy / static_cast<float>(size)) * codebook.unit;
    int codes[kLaneValues] = {};
    for (int i = 1; i < 1 << bits; ++i) {
      const float threshold =
          step * static_cast<float>(codebook.levels[i - 1] + codebook.levels[i]) / 2;
#pragma unroll
      for (int j = 0; j < kLaneValues; ++j) codes[j] += head[j] > threshold ? 1 : 0;
    }
    int level_energy = 0;
    for_dimensions(size, [&](int j, int dimension) {
      level_energy += codebook.levels[codes[j]] * codebook.levels[codes[j]];
      write_code(codes[j], bits, index(dimension), reinterpret_cast<uint32_t*>(tile));
    });
    write_scale(sign * sqrtf(energy / static_cast<float>(warp_sum(level_energy))),
                plane_scales(tile, size, bits) + slot);
  }

  // From one strip of 8 bits to another. Each lane moves just what it would write.
  __device__ void copy_bytes(std::byte* from, std::byte* to) const {
    std::byte codes[kLaneValues] = {};
    for_dimensions(size, [&](int j, int dimension) { codes[j] = from[index(dimension)]; });
    if (lane_index() == 0) strip_scales(to, size)[token()] = strip_scales(from, size)[token()];
    for_dimensions(size, [&](int j, int dimension) { to[index(dimension)] = codes[j]; });
  }

 private:
  __device__ static void write_scale(float factor, Half* to) {
    if (lane_index() == 0) *to = to_finite_half(factor / turbo::kScaleUnit);
  }

  // Other warps write the other bits of these words.
  __device__ void write_code(int code, int bits, int element, uint32_t* tile) const {
    if (bits > kSignBit) code = code < 8 ? 15 - code : code - 8;
    const int lane = element / kLaneElements;
    const int own = element % kLaneElements;
    uint32_t* word = tile + lane / kWarpLanes * bits * kWarpLanes + lane % kWarpLanes;
#pragma unroll 1
    for (int bit = 0; bit < bits; ++bit, word += kWarpLanes) {
      const int nibble = bit == kSignBit ? own % 2 * 4 + own / 2 : own;
      const uint32_t mask = 1U << (4 * nibble + slot / kStripTokens);
      if ((code >> bit & 1) != 0) {
        atomicOr(word, mask);
      } else {
        atomicAnd(word, ~mask);
      }
    }
  }
};

}  // namespace ternd::cuda::flash
