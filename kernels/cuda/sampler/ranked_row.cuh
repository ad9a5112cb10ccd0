#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "kernels/cuda/block_reduce.cuh"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/wide.cuh"

namespace ternd::cuda {

// A logit in the high half, and its token's complement in the low half. A larger rank is likelier,
// and ties go to the lower token.
using Rank = unsigned long long;

inline constexpr float kBanned = -INFINITY;

// The rank of -FLT_MAX. Every token that is not banned has at least this rank.
inline constexpr Rank kLowestRank = Rank{0x00800000} << 32;

// Adding zero makes one value of the two zeros.
__device__ __forceinline__ float sanitize(float logit) {
  return logit >= -FLT_MAX ? fminf(logit, FLT_MAX) + 0.0F : kBanned;
}

// The lowest rank that a sanitized logit can have.
__device__ __forceinline__ Rank least_rank(float logit) {
  const uint32_t bits = __float_as_uint(logit);
  return Rank{bits >> 31 != 0 ? ~bits : bits | 0x80000000} << 32;
}

__device__ __forceinline__ Rank rank_of(float logit, Token token) {
  return least_rank(logit) | ~static_cast<uint32_t>(token);
}

__device__ __forceinline__ float logit_of(Rank rank) {
  const auto bits = static_cast<uint32_t>(rank >> 32);
  return __uint_as_float(bits >> 31 != 0 ? bits & 0x7fffffff : ~bits);
}

__device__ __forceinline__ Token token_of(Rank rank) {
  return static_cast<Token>(~static_cast<uint32_t>(rank));
}

struct Larger {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a > b ? a : b;
  }
};

struct Summed {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

inline constexpr int kTileTokens = 128;
inline constexpr int kLaneTokens = kTileTokens / kWarpLanes;

struct alignas(16) Tile {
  Rank best;
  float mass;           // relative to the best token's
  uint32_t least_bits;  // of its tokens' noise
};

inline constexpr int kRowThreads = 512;
inline constexpr int kRowWarps = kRowThreads / kWarpLanes;
inline constexpr int kRankDigits = 256;

struct RowShared {
  Rank ranks[kRowWarps];
  Wide scores[kRowWarps];
  float masses[kRowWarps];
  int counts[kRankDigits];
  int digit;
  int above;
};

// A row of logits with its tiles. All of a block's threads call each method, and get one answer.
struct RankedRow {
  const float* logits;
  const Tile* tiles;
  int size;
  RowShared& shared;

  __device__ int tile_count() const { return divide_up(size, kTileTokens); }

  template <typename Visit>
  __device__ void for_each_tile(Visit visit) const {
    for (int tile = thread_index(); tile < tile_count(); tile += kRowThreads) visit(tiles[tile]);
  }

  // Visits the ranks from `floor` up in the tiles that are wanted. Neighbouring tiles go to
  // different warps, since likely tokens cluster, and a token always goes to the same thread.
  template <typename IsWanted, typename Visit>
  __device__ void for_each_rank(Rank floor, IsWanted is_wanted, Visit visit) const {
    for (int first = warp_index(); first < tile_count(); first += kRowThreads) {
      const int own = first + lane_index() * kRowWarps;
      uint32_t wanted = __ballot_sync(
          kAllLanes, own < tile_count() && tiles[own].best >= floor && is_wanted(tiles[own]));
      for (; wanted != 0; wanted &= wanted - 1) {
        const int tile = first + (__ffs(static_cast<int>(wanted)) - 1) * kRowWarps;
        Rank ranks[kLaneTokens];
#pragma unroll
        for (int i = 0; i < kLaneTokens; ++i) {
          const Token token = tile * kTileTokens + i * kWarpLanes + lane_index();
          ranks[i] = token < size ? rank_of(sanitize(logits[token]), token) : 0;
        }
#pragma unroll
        for (const Rank rank : ranks) {
          if (rank >= floor) visit(rank);
        }
      }
    }
  }

  template <typename Visit>
  __device__ void for_each_rank(Rank floor, Visit visit) const {
    for_each_rank(
        floor, [](const Tile&) { return true; }, visit);
  }

  __device__ Rank first() const {
    Rank best = 0;
    for_each_tile([&](const Tile& tile) { best = Larger()(best, tile.best); });
    return block_reduce<kRowThreads>(best, shared.ranks, Larger());
  }

  // The sum of exp(logit - peak) from `floor` up.
  __device__ float mass(Rank floor, float peak) const {
    float sum = 0;
    if (floor > kLowestRank) {
      for_each_rank(floor, [&](Rank rank) { sum += expf(logit_of(rank) - peak); });
    } else {
      for_each_tile([&](const Tile& tile) {
        if (tile.best >= kLowestRank) sum = fmaf(tile.mass, expf(logit_of(tile.best) - peak), sum);
      });
    }
    return block_reduce<kRowThreads>(sum, shared.masses, Summed());
  }

  // The floor of the tokens within `sigmas` standard deviations of `peak`.
  __device__ Rank floor_of_sigmas(float peak, float sigmas) const {
    const Wide unit = shrinkage(peak);
    int own_count = 0;
    Wide sum = 0;
    Wide squares = 0;
    for_each_rank(kLowestRank, [&](Rank rank) {
      const Wide gap = unit * logit_of(rank) - unit * peak;
      ++own_count;
      sum += gap;
      squares += gap * gap;
    });
    const Wide count = block_reduce<kRowThreads>(own_count, shared.counts, Summed());
    const Wide mean = block_reduce<kRowThreads>(sum, shared.scores, Summed()) / count;
    const Wide variance =
        block_reduce<kRowThreads>(squares, shared.scores, Summed()) / count - mean * mean;
    const Wide floor = (unit * peak - sigmas * sqrt(fmax(variance, Wide{0}))) / unit;
    return least_rank(sanitize(static_cast<float>(fmax(floor, Wide{-FLT_MAX}))));
  }

  // A floor that leaves `count` tokens, or all that are not banned if there are fewer. The tiles'
  // best tokens give a first floor, so that at most `count` tiles are read.
  __device__ Rank top(int count) const {
    const Rank coarse = select(
        count, [&](auto visit) { for_each_tile([&](const Tile& tile) { visit(tile.best); }); });
    return Larger()(coarse, select(count, [&](auto visit) { for_each_rank(coarse, visit); }));
  }

  // A radix selection among the ranks that `for_each` visits, from the highest digit down. A visit
  // may give a weight, and the rank then counts that many times. Weights are integers, so that
  // their sum does not depend on the order of the threads.
  template <typename ForEach>
  __device__ Rank select(int count, ForEach for_each) const {
    Rank prefix = 0;
    for (int shift = 56; shift >= 0; shift -= 8) {
      if (thread_index() < kRankDigits) shared.counts[thread_index()] = 0;
      __syncthreads();
      for_each([&](Rank rank, int weight = 1) {
        const Rank digit = (rank ^ prefix) >> shift;
        if (digit < kRankDigits) atomicAdd(&shared.counts[digit], weight);
      });
      __syncthreads();
      if (warp_index() == 0) find_digit(count);
      __syncthreads();
      prefix |= static_cast<Rank>(shared.digit) << shift;
      count -= shared.above;
      const bool is_settled = shared.counts[shared.digit] <= count;
      __syncthreads();
      if (is_settled) break;
    }
    return Larger()(prefix, kLowestRank);
  }

 private:
  // A factor for the logits, so that Wide holds the sum of their gaps' squares.
  __device__ Wide shrinkage(float peak) const {
    if (sizeof(Wide) > sizeof(float)) return 1;
    float widest = 0;
    for_each_rank(kLowestRank, [&](Rank rank) { widest = fmaxf(widest, peak - logit_of(rank)); });
    return block_reduce<kRowThreads>(widest, shared.masses, Larger()) > 0x1p40F ? 0x1p-80F : 1;
  }

  // One warp finds the digit at which the counts from the top reach `count`, or else 0.
  __device__ void find_digit(int count) const {
    constexpr int kLaneDigits = kRankDigits / kWarpLanes;
    const int highest = kRankDigits - 1 - lane_index() * kLaneDigits;
    int own = 0;
    for (int i = 0; i < kLaneDigits; ++i) own += shared.counts[highest - i];
    int above = own;
    for (int distance = 1; distance < kWarpLanes; distance *= 2) {
      const int earlier = __shfl_up_sync(kAllLanes, above, distance);
      if (lane_index() >= distance) above += earlier;
    }
    above -= own;
    for (int digit = highest; digit > highest - kLaneDigits; --digit) {
      const int through = above + shared.counts[digit];
      if (above < count && (through >= count || digit == 0)) {
        shared.digit = digit;
        shared.above = above;
      }
      above = through;
    }
  }
};

}  // namespace ternd::cuda
