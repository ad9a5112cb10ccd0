#include "kernels/cuda/tower.h"

#include <numbers>

#include "kernels/check.h"
#include "kernels/cuda/gating.cuh"
#include "kernels/reference/attention.h"

namespace ternd::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarpLanes;

// Flash attention on the tensor cores. A block has one head of kTileRows queries, and passes the
// keys and values through shared memory as halves, as many at a time. Each warp's 16 queries are
// the rows of its products, and keys are counted from the first, so no query depends on another.
constexpr int kSide = 16;  // of a fragment
constexpr int kTileRows = kWarps * kSide;
constexpr int kMostFragments = Backend::kMaxEncoderHeadSize / kSide;  // in a head

// This factor of every weight cancels in the end, and keeps small ones clear of f16's subnormal
// numbers.
constexpr float kWeightFactor = 0x1p14F;

struct PictureAttention {
  const float* queries;
  const float* keys;
  const float* values;
  float* outputs;
  int query_count;
  int key_count;
  int width;
  int size;  // of a head
  LaunchClock* clock;

  bool operator==(const PictureAttention&) const = default;

  constexpr int fragments() const { return divide_up(size, kSide); }

  // In shared memory. It is an odd number of 16 bytes, so that eight rows never share a bank.
  constexpr int row_bytes() const { return 2 * kSide * fragments() + 16; }
  constexpr int tile_bytes() const { return kTileRows * row_bytes(); }
};

__device__ __forceinline__ uint32_t pack_finite(float low, float high) {
  constexpr float kLargest = reference::kLargestCached;
  return pack_halves(clamp(low, -kLargest, kLargest), clamp(high, -kLargest, kLargest));
}

// Copies the block's head of the rows from `first` on. What lies beyond `end` or the head is zeros.
__device__ __forceinline__ void share_tile(const PictureAttention& p, const float* rows, int first,
                                           int end, std::byte* tile) {
  // Four threads have a row, so two passes cover the tile.
  constexpr int kPassRows = kThreads / 4;
  const int row = thread_index() / 4;
  const int column = thread_index() % 4 * 4;
  const float* from = rows + int64_t{first + row} * p.width + blockIdx.y * p.size + column;
  std::byte* to = tile + row * p.row_bytes() + 2 * column;
#pragma unroll 1
  for (int pass = 0; pass < kTileRows; pass += kPassRows) {
    float4 quads[kMostFragments] = {};
#pragma unroll
    for (int i = 0; i < kMostFragments; ++i) {
      if (first + row + pass >= end || column + i * kSide >= p.size) break;
      quads[i] = *reinterpret_cast<const float4*>(from + pass * p.width + i * kSide);
    }
#pragma unroll
    for (int i = 0; i < kMostFragments; ++i) {
      if (i >= p.fragments()) break;
      *reinterpret_cast<uint2*>(to + pass * p.row_bytes() + 2 * i * kSide) =
          make_uint2(pack_finite(quads[i].x, quads[i].y), pack_finite(quads[i].z, quads[i].w));
    }
  }
}

// One warp's running softmax. Lane 4g + t has queries g and g + 8, in values 0 and 1, and 2 and 3,
// of every eight columns.
class WarpAttention {
 public:
  __device__ __forceinline__ WarpAttention(const PictureAttention& p, const std::byte* tile)
      : p_(p) {
#pragma unroll
    for (int i = 0; i < kMostFragments; ++i) {
      if (i < p.fragments()) load_matrices(queries_[i], place(tile, warp_index(), i));
    }
  }

  __device__ __forceinline__ void add_tile(const std::byte* keys, const std::byte* values,
                                           int count) {
    float scores[kTileRows / 8][4] = {};
#pragma unroll
    for (int i = 0; i < kMostFragments; ++i) {
      if (i >= p_.fragments()) break;
#pragma unroll
      for (int n = 0; n < kTileRows / kSide; ++n) {
        uint32_t b[4];
        load_matrices(b, place(keys, n, i));
        mma_halves(scores[2 * n], queries_[i], b[0], b[2]);
        mma_halves(scores[2 * n + 1], queries_[i], b[1], b[3]);
      }
    }
    weigh(scores, count, 0);
    weigh(scores, count, 1);
#pragma unroll
    for (int n = 0; n < kTileRows / kSide; ++n) {
      const float(&low)[4] = scores[2 * n];
      const float(&high)[4] = scores[2 * n + 1];
      const uint32_t weights[] = {pack_halves(low[0], low[1]), pack_halves(low[2], low[3]),
                                  pack_halves(high[0], high[1]), pack_halves(high[2], high[3])};
#pragma unroll
      for (int i = 0; i < kMostFragments; ++i) {
        if (i >= p_.fragments()) break;
        uint32_t b[4];
        load_matrices<true>(b, place(values, n, i));
        mma_halves(sums_[2 * i], weights, b[0], b[1]);
        mma_halves(sums_[2 * i + 1], weights, b[2], b[3]);
      }
    }
  }

  __device__ __forceinline__ void write(int first_query) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float factor = 1 / warp_sum<4>(totals_[half]);
      const int query = first_query + warp_index() * kSide + 8 * half + lane_index() / 4;
      float* to =
          p_.outputs + int64_t{query} * p_.width + blockIdx.y * p_.size + lane_index() % 4 * 2;
#pragma unroll
      for (int i = 0; i < 2 * kMostFragments; ++i) {
        if (query >= p_.query_count || 8 * i >= p_.size) break;
        *reinterpret_cast<float2*>(to + 8 * i) =
            make_float2(sums_[i][2 * half] * factor, sums_[i][2 * half + 1] * factor);
      }
    }
  }

 private:
  // The lane's row of a fragment's four matrices, which go down and then across.
  __device__ __forceinline__ const std::byte* place(const std::byte* tile, int down,
                                                    int across) const {
    return tile + (down * kSide + lane_index() % kSide) * p_.row_bytes() + 2 * across * kSide +
           lane_index() / kSide * 16;
  }

  // Turns one query's scores into weights, and rescales its sums to the new maximum.
  __device__ __forceinline__ void weigh(float (&scores)[kTileRows / 8][4], int count, int half) {
    const float scale = std::numbers::log2e_v<float> / sqrtf(static_cast<float>(p_.size));
    float largest = maxima_[half];
#pragma unroll
    for (int i = 0; i < kTileRows / 4; ++i) {
      float& score = scores[i / 2][2 * half + i % 2];
      score = i / 2 * 8 + lane_index() % 4 * 2 + i % 2 < count ? score * scale : -INFINITY;
      largest = fmaxf(largest, score);
    }
    largest = warp_max<4>(largest);
    const float decay = fast_exp2(maxima_[half] - largest);
    maxima_[half] = largest;
    totals_[half] *= decay;
#pragma unroll
    for (int i = 0; i < kTileRows / 4; ++i) {
      float& score = scores[i / 2][2 * half + i % 2];
      score = fast_exp2(score - largest) * kWeightFactor;
      totals_[half] += score;
    }
#pragma unroll
    for (int i = 0; i < 4 * kMostFragments; ++i) sums_[i / 2][2 * half + i % 2] *= decay;
  }

  const PictureAttention& p_;
  uint32_t queries_[kMostFragments][4] = {};
  float sums_[2 * kMostFragments][4] = {};
  float maxima_[2] = {-INFINITY, -INFINITY};
  float totals_[2] = {};  // of this lane's keys
};

// The grid is [head][tile of queries].
__global__ void __launch_bounds__(kThreads, 2)
    attend_to_picture(const __grid_constant__ PictureAttention p) {
  const LaunchScope scope(p.clock);
  std::byte* keys = dynamic_shared();
  std::byte* values = keys + p.tile_bytes();
  const int first_query = static_cast<int>(blockIdx.x) * kTileRows;
  share_tile(p, p.queries, first_query, p.query_count, keys);
  __syncthreads();
  WarpAttention own(p, keys);
#pragma unroll 1
  for (int first = 0; first < p.key_count; first += kTileRows) {
    __syncthreads();
    share_tile(p, p.keys, first, p.key_count, keys);
    share_tile(p, p.values, first, p.key_count, values);
    __syncthreads();
    own.add_tile(keys, values, p.key_count - first);
  }
  own.write(first_query);
}

}  // namespace

void attend_to_all(Stream& stream, const EncoderHeads& heads, Rows output) {
  const int size = heads.head_size;
  TERND_CHECK(size <= Backend::kMaxEncoderHeadSize && size % Backend::kTowerHeadMultiple == 0);
  const PictureAttention p{
      address(heads.queries), address(heads.keys), address(heads.values), address(output),
      output.count,           heads.keys.count,    output.width,          size};
  launch(stream, attend_to_picture,
         {{divide_up(output.count, kTileRows), output.width / size}, kThreads, 2 * p.tile_bytes()},
         p);
}

}  // namespace ternd::cuda
