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
  float levels[std::size(turbo::kLevels4)];

  bool operator==(const Codebook&) const = default;
};

__device__ __forceinline__ Half to_finite_half(float value) {
  return to_half(fminf(fmaxf(value, -reference::kLargestCached), reference::kLargestCached));
}

__device__ __forceinline__ float byte_multiplier(float largest) {
  return largest < reference::kSmallestMagnitude ? 0 : 127 / largest;
}

template <typename Head>
class TokenWriter {
 public:
  __device__ TokenWriter(Side side, int size, int slot)
      : size_(size),
        slot_(slot),
        token_(slot & (kStripTokens - 1)),
        element_(element_index(side, token_, lane_index())) {}

  __device__ void write_halves(const Head& head, std::byte* strip) const {
    Half* to = reinterpret_cast<Half*>(strip) + element_;
    Head::for_dimensions(size_, [&](int j, int) { to[j * kStride] = to_finite_half(head[j]); });
  }

  // Value j of every lane is in group j, whose divisions fall to lane j.
  __device__ void write_groups(const Head& head, std::byte* strip) const {
    static_assert(kCacheGroupValues == kWarpLanes);
    float own_largest = 0;
#pragma unroll
    for (int j = 0; j < Head::kLaneValues; ++j) {
      const float largest = warp_max(fabsf(head[j]));
      if (j == lane_index()) own_largest = largest;
    }
    if (lane_index() * kCacheGroupValues < size_) {
      strip_scales(strip, size_)[lane_index() * kStripTokens + token_] =
          to_finite_half(own_largest / 127);
    }
    const float multiplier = byte_multiplier(own_largest);
    Head scaled;
#pragma unroll
    for (int j = 0; j < Head::kLaneValues; ++j)
      scaled[j] = head[j] * __shfl_sync(kAllLanes, multiplier, j);
    write_codes(scaled, 1, strip);
  }

  // In these two functions, the scale takes the given `sign`.
  __device__ void write_bytes(const Head& head, float largest, float sign, std::byte* strip) const {
    write_codes(head, byte_multiplier(largest), strip);
    write_scale(sign * (largest / 127), strip_scales(strip, size_) + token_);
  }

  __device__ void write_planes(const Head& head, const Codebook& codebook, int bits, float sign,
                               std::byte* tile) const {
    const float energy = squared_length(head);
    const float step = sqrtf(energy / static_cast<float>(size_)) * codebook.unit;
    int codes[Head::kLaneValues] = {};
    Head levels;
    Head::for_dimensions(size_, [&](int j, int) {
      codes[j] = stored_code(0, bits);
      levels[j] = codebook.levels[0];
    });
#pragma unroll 1
    for (int i = 1; i < 1 << bits; ++i) {
      const float threshold = step * (codebook.levels[i - 1] + codebook.levels[i]) / 2;
      Head::for_dimensions(size_, [&](int j, int) {
        codes[j] = head[j] > threshold ? stored_code(i, bits) : codes[j];
        levels[j] = head[j] > threshold ? codebook.levels[i] : levels[j];
      });
    }
    write_bits(codes, bits, reinterpret_cast<uint32_t*>(tile));
    write_scale(sign * sqrtf(energy / squared_length(levels)),
                plane_scales(tile, size_, bits) + slot_);
  }

  // Copies the token from one strip of 8 bits to another. Each lane moves just what it would write.
  __device__ void copy_bytes(std::byte* from, std::byte* to) const {
    std::byte codes[Head::kLaneValues] = {};
    Head::for_dimensions(size_, [&](int j, int) { codes[j] = (from + element_)[j * kStride]; });
    if (lane_index() == 0) strip_scales(to, size_)[token_] = strip_scales(from, size_)[token_];
    Head::for_dimensions(size_, [&](int j, int) { (to + element_)[j * kStride] = codes[j]; });
  }

 private:
  // The elements from one of a lane's values to the next.
  static constexpr int kStride = kWarpLanes * kStripTokens;

  __device__ static int stored_code(int level, int bits) {
    return bits <= kSignBit ? level : level < 8 ? 15 - level : level - 8;
  }

  __device__ static void write_scale(float factor, Half* to) {
    if (lane_index() == 0) *to = to_finite_half(factor / turbo::kScaleUnit);
  }

  __device__ void write_codes(const Head& head, float multiplier, std::byte* strip) const {
    std::byte* to = strip + element_;
    Head::for_dimensions(size_, [&](int j, int) {
      to[j * kStride] = static_cast<std::byte>(__float2int_rn(head[j] * multiplier) + 128);
    });
  }

  // Other warps write the other bits of these words.
  __device__ void write_bits(const int (&codes)[Head::kLaneValues], int bits,
                             uint32_t* tile) const {
    const int lane = element_ / kLaneElements;
    const int own = element_ % kLaneElements;
    const int stride = kStride / kLaneElements * bits;
    uint32_t* words = tile + lane / kWarpLanes * bits * kWarpLanes + lane % kWarpLanes;
#pragma unroll 1
    for (int bit = 0; bit < bits; ++bit, words += kWarpLanes) {
      const int nibble = bit == kSignBit ? own % 2 * 4 + own / 2 : own;
      const uint32_t mask = 1U << (4 * nibble + slot_ / kStripTokens);
      Head::for_dimensions(size_, [&](int j, int) {
        if ((codes[j] >> bit & 1) != 0) {
          atomicOr(words + j * stride, mask);
        } else {
          atomicAnd(words + j * stride, ~mask);
        }
      });
    }
  }

  int size_;
  int slot_;
  int token_;
  int element_;  // of the lane's first value
};

}  // namespace ternd::cuda::flash
