#pragma once

#include "kernels/cuda/product/activations.cuh"
#include "kernels/cuda/product/weights.cuh"

// F16 and BF16 weights on the tensor cores, for one token and for many.
//
// A segment of an input is scaled by a power of two, and each value is split into two terms of the
// weights' type, which keep 22 or 16 of its bits. The terms are neighbouring columns of the
// product, so a fragment has four tokens. Each segment's dot product starts from zero, and a row
// adds them in order as it does those of quantized blocks.
//
// A prepared segment is [chunk][term][32 values]. Lane 4g + t reads values 8t to 8t + 7 of a chunk
// from both operands, which mma may then take in any order.
namespace ternd::cuda {

inline constexpr int kFragmentTokens = 4;
inline constexpr int kTermBytes = 2 * kHalfChunkColumns;
inline constexpr int kSegmentChunks = kSegment / kHalfChunkColumns;

// Gives `value` rounded to the type, and leaves the remainder in `value`.
__device__ __forceinline__ uint32_t take_term(WeightType type, float& value) {
  if (type == WeightType::kF16) {
    const Half half = to_half(value);
    value -= from_half(half);
    return half;
  }
  const uint32_t bits = (__float_as_uint(value) + 0x8000) >> 16;
  value -= __uint_as_float(bits << 16);
  return bits;
}

// One warp writes a segment's terms. Gives the factor that undoes its scaling.
__device__ __forceinline__ float write_terms(Octet octet, WeightType type, std::byte* segment) {
  // The largest magnitude goes to [2^14, 2^15), the top of the range of F16.
  const auto exponent = static_cast<int>(__float_as_uint(warp_max(octet.largest())) >> 23);
  const int shift = 14 + 127 - min(max(exponent, 15), 254);
  octet.multiply(__int_as_float((127 + shift) << 23));
  std::byte* to = segment + lane_index() / 4 * (2 * kTermBytes) + lane_index() % 4 * 16;
#pragma unroll
  for (int term = 0; term < 2; ++term) {
    const auto pair = [&](int first) {
      return take_term(type, octet.values[first]) | take_term(type, octet.values[first + 1]) << 16;
    };
    *pointer_to<uint4>(to + term * kTermBytes) = make_uint4(pair(0), pair(2), pair(4), pair(6));
  }
  return __int_as_float((127 - shift) << 23);
}

// This lane's place in a prepared segment.
__device__ __forceinline__ int term_offset() { return lane_index() % 8 * 16; }

// The dot products of one segment. A lane has rows g and g + 8 of each panel, and token t of each
// fragment.
template <WeightType kType, int kPanels, int kFragments>
class HalfDots {
 public:
  // `rows` is the segment's start in the first row of a panel, and `terms(n)` is this lane's place
  // in the segment of token g / 2 of fragment n. The loads of kBatch chunks are in flight at once.
  template <int kBatch, typename Terms>
  __device__ __forceinline__ void compute(const std::byte* rows, int row_bytes, int panel_stride,
                                          int chunks, const Terms& terms) {
    rows += lane_index() / 4 * row_bytes + lane_index() % 4 * 16;
#pragma unroll 1
    for (int first = 0; first < chunks; first += kBatch) {
      uint4 weights[kBatch][kPanels][2] = {};
#pragma unroll
      for (int i = 0; i < kBatch * kPanels * 2; ++i) {
        const int chunk = first + i / 2 / kPanels;
        const std::byte* from =
            rows + i / 2 % kPanels * panel_stride + i % 2 * 8 * row_bytes + chunk * kTermBytes;
        if (chunk < chunks) {
          weights[i / 2 / kPanels][i / 2 % kPanels][i % 2] = __ldcg(&read_as<uint4>(from));
        }
      }
      __syncwarp();  // or the compiler would move each load down to its use
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < chunks) add_chunk(weights[i], (first + i) * 2 * kTermBytes, terms);
      }
    }
  }

  __device__ __forceinline__ float dot(int panel, int fragment, int row) const {
    return sums_[panel][fragment][2 * row] + sums_[panel][fragment][2 * row + 1];
  }

 private:
  template <typename Terms>
  __device__ __forceinline__ void add_chunk(const uint4 (&weights)[kPanels][2], int offset,
                                            const Terms& terms) {
#pragma unroll
    for (int n = 0; n < kFragments; ++n) {
      const uint4 b = read_as<uint4>(terms(n) + offset);
#pragma unroll
      for (int i = 0; i < kPanels; ++i) {
        const uint4& upper = weights[i][0];
        const uint4& lower = weights[i][1];
        multiply(sums_[i][n], {upper.x, lower.x, upper.y, lower.y}, b.x, b.y);
        multiply(sums_[i][n], {upper.z, lower.z, upper.w, lower.w}, b.z, b.w);
      }
    }
  }

  // No task has BF16 terms on a device that cannot multiply them.
  __device__ __forceinline__ static void multiply(float (&c)[4], const uint32_t (&a)[4],
                                                  uint32_t b0, uint32_t b1) {
    if constexpr (kType == WeightType::kBF16 && ptx::kIsAmpere) {
      ptx::mma_bfloats(c, a, b0, b1);
    } else {
      mma_halves(c, a, b0, b1);
    }
  }

  float sums_[kPanels][kFragments][4] = {};
};

}  // namespace ternd::cuda
