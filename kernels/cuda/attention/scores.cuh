#pragma once

#include <limits>

#include "kernels/cuda/attention/tile.cuh"

namespace ternd::cuda::flash {

inline constexpr float kMasked = -std::numeric_limits<float>::infinity();

// One warp's scores, in powers of two, and the weights that it makes of them.
template <int kQueries>
class Scores {
 public:
  using Tile = flash::Tile<kQueries>;
  using Sums = flash::Sums<kQueries>;

  __device__ explicit Scores(const Tile& tile) : tile_(tile), first_(tile.warp * kWarpStrips) {}

  __device__ __forceinline__ void compute() {
    const Layer& layer = tile_.layer;
    uint32_t scales[kWarpStrips] = {};
    if (layer.pages.is_turbo) {
#pragma unroll
      for (int s = 0; s < kWarpStrips; ++s) {
        scales[s] = __ldg(reinterpret_cast<const uint32_t*>(tile_.scales(kKeys, first_ + s)) +
                          lane_index() / 4);
      }
    }
    multiply_keys();
    if (layer.pages.is_turbo) {
      apply_scales(scales);
      add_bias(scales);
    }
    mask(scales);
  }

  __device__ __forceinline__ void share_maxima() const {
    tile_.for_queries([&](int query, int octet, int c) {
      float maximum = kMasked;
#pragma unroll
      for (const Sums& sums : sums_) {
        maximum = fmaxf(maximum, fmaxf(sums.octets[octet][c], sums.octets[octet][c + 2]));
      }
      maximum = across_tokens(maximum, [](float a, float b) { return fmaxf(a, b); });
      if (lane_index() < 4) tile_.memory.maxima[query][tile_.warp] = maximum;
    });
  }

  // Call this once every warp has shared its maxima.
  __device__ __forceinline__ void share_weights() const {
    tile_.for_queries([&](int query, int octet, int c) {
      const float maximum = tile_maximum(tile_, query);
      float total = 0;
#pragma unroll
      for (int s = 0; s < kWarpStrips; ++s) {
        const float even = fast_exp2(sums_[s].octets[octet][c] - maximum) * kLargestWeight;
        const float odd = fast_exp2(sums_[s].octets[octet][c + 2] - maximum) * kLargestWeight;
        auto* pairs = reinterpret_cast<uint32_t*>(&tile_.memory.weights[first_ + s]);
        pairs[query * (kStripTokens / 2) + lane_index() / 4] = pack_halves(even, odd);
        total += even + odd;
      }
      total = across_tokens(total, [](float a, float b) { return a + b; });
      if (lane_index() < 4) tile_.memory.totals[query][tile_.warp] = total;
    });
  }

  // These two are for a warp whose strips may not be read.
  __device__ __forceinline__ void share_no_maxima() const {
#pragma unroll
    for (int first = 0; first < kQueries; first += kWarpLanes) {
      if (is_query(first)) tile_.memory.maxima[first + lane_index()][tile_.warp] = kMasked;
    }
  }
  __device__ __forceinline__ void share_no_weights() const {
#pragma unroll
    for (int first = 0; first < kQueries; first += kWarpLanes) {
      if (is_query(first)) tile_.memory.totals[first + lane_index()][tile_.warp] = 0;
    }
  }

  __device__ __forceinline__ static float tile_maximum(const Tile& tile, int query) {
    float maximum = kNoMaximum;
#pragma unroll
    for (const float of_warp : tile.memory.maxima[query]) maximum = fmaxf(maximum, of_warp);
    return maximum;
  }

 private:
  __device__ static bool is_query(int first) {
    return kQueries % kWarpLanes == 0 || first + lane_index() < kQueries;
  }

  // A word of scales has those of the lane's two tokens.
  __device__ static bool has_bias(uint32_t scales, int token) {
    return (scales >> 16 * token & 0x8000) == 0;
  }

  template <typename Combine>
  __device__ __forceinline__ static float across_tokens(float value, const Combine& combine) {
#pragma unroll
    for (int distance = 4; distance < kWarpLanes; distance *= 2) {
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return value;
  }

  __device__ __forceinline__ void multiply_keys() {
    const int bits = tile_.bits(kKeys);
    if (tile_.is_planes(kKeys, first_ + 1)) {
      if (bits == 2) multiply_planes<Planes<2>>();
      if (bits == 3) multiply_planes<Planes<3>>();
      if (bits == 4) multiply_planes<Planes<4>>();
    }
#pragma unroll
    for (int s = 0; s < kWarpStrips; ++s) {
      if (tile_.is_planes(kKeys, first_ + s)) continue;
      std::byte* strip = tile_.strip(kKeys, first_ + s);
      sums_[s] = tile_.layer.pages.is_turbo ? multiply_strip<Bytes>(strip)
                 : bits == 16               ? multiply_strip<Halves>(strip)
                                            : multiply_strip<Groups<kKeys>>(strip);
    }
  }

  template <typename Format>
  __device__ __forceinline__ Sums multiply_strip(std::byte* strip) const {
    Sums sums;
    in_batches<Format::kBatch>(
        0, tile_.fragments(),
        [&](int64_t fragment) { return Format::load(strip, fragment, tile_.layer.head_size); },
        [&](int fragment, const typename Format::Raw& raw) {
          tile_.multiply(Format::decode(raw), tile_.memory.query_columns()[fragment], sums);
        });
    return sums;
  }

  template <typename Format>
  __device__ __forceinline__ void multiply_planes() {
    std::byte* planes = tile_.strip(kKeys, first_ + 1);
    in_batches<Format::kBatch>(
        0, tile_.fragments(), [&](int64_t fragment) { return Format::load(planes, fragment); },
        [&](int fragment, const typename Format::Raw& raw) {
          const typename Format::Raw own = Format::skip_strips(raw, first_ % kPageStrips);
          const Fragment rows[] = {Format::decode(own, 0), Format::decode(own, 1)};
          multiply_both(rows, fragment);
        });
  }

  __device__ __forceinline__ void multiply_both(const Fragment (&rows)[kWarpStrips], int fragment) {
    tile_.for_octets([&](int octet) {
      const uint2 column = tile_.memory.query_columns()[fragment].lanes[octet][lane_index()];
#pragma unroll
      for (int s = 0; s < kWarpStrips; ++s) {
        mma_halves(sums_[s].octets[octet], rows[s].pairs, column.x, column.y);
      }
    });
  }

  __device__ __forceinline__ void apply_scales(const uint32_t (&scales)[kWarpStrips]) {
#pragma unroll
    for (int s = 0; s < kWarpStrips; ++s) {
#pragma unroll
      for (int c = 0; c < 4; ++c) {
        const float scale = fabsf(from_half(static_cast<Half>(scales[s] >> c / 2 * 16))) *
                            (kCodeUnit * turbo::kScaleUnit);
#pragma unroll
        for (auto& octet : sums_[s].octets) octet[c] *= scale;
      }
    }
  }

  // The bias is further dimensions of a key: the cosines and sines of its position.
  __device__ __forceinline__ void add_bias(const uint32_t (&scales)[kWarpStrips]) {
    const Bias& bias = tile_.layer.bias;
#pragma unroll 1
    for (int fragment = 0; fragment * kFragmentSide < bias.width; ++fragment) {
      Fragment rows[kWarpStrips];
#pragma unroll
      for (int r = 0; r < 4; r += 2) {
        const int k = fragment * kFragmentSide + lane_index() % 4 * 4 + r;
        const float* angles = tile_.memory.page_angles(tile_.layer, tile_.warp);
        const float2 page =
            k < bias.width ? *reinterpret_cast<const float2*>(angles + k) : make_float2(0, 0);
#pragma unroll
        for (int s = 0; s < kWarpStrips; ++s) {
          const uint2 turned = turn_to_tokens(page, k, first_ + s);
          rows[s].pairs[r] = has_bias(scales[s], 0) ? turned.x : 0;
          rows[s].pairs[r + 1] = has_bias(scales[s], 1) ? turned.y : 0;
        }
      }
      multiply_both(rows, tile_.fragments() + fragment);
    }
  }

  // The cosine and sine of pair k / 2, as halves, for each of the lane's two tokens.
  __device__ __forceinline__ uint2 turn_to_tokens(float2 page, int k, int strip) const {
    const Bias& bias = tile_.layer.bias;
    float2 cosines = make_float2(1, 1);
    float2 negated_sines = make_float2(0, 0);
    if (bias.is_exact(k / 2)) {
      const auto* slots = reinterpret_cast<const float2*>(bias.slot_angles + k * kPageTokens +
                                                          strip % kPageStrips * kStripTokens);
      cosines = __ldg(slots + lane_index() / 4);
      negated_sines = __ldg(slots + lane_index() / 4 + kPageTokens / 2);
    }
    const auto turn = [&](float cosine, float negated_sine) {
      return pack_halves(fmaf(page.x, cosine, page.y * negated_sine),
                         fmaf(page.y, cosine, -page.x * negated_sine));
    };
    return make_uint2(turn(cosines.x, negated_sines.x), turn(cosines.y, negated_sines.y));
  }

  __device__ __forceinline__ void mask(const uint32_t (&scales)[kWarpStrips]) {
    tile_.for_queries([&](int index, int octet, int c) {
      const TaskQuery& query = tile_.memory.queries[index];
      // The lane's first token, counted from the first that the query sees.
      const auto own = static_cast<unsigned>(tile_.first + first_ * kStripTokens +
                                             lane_index() / 4 * 2 - query.first_seen);
      const auto last = static_cast<unsigned>(query.last_seen - query.first_seen);
#pragma unroll
      for (int s = 0; s < kWarpStrips; ++s) {
#pragma unroll
        for (int token = 0; token < 2; ++token) {
          float& score = sums_[s].octets[octet][c + 2 * token];
          const float bias = has_bias(scales[s], token) ? query.header.unturned : 0;
          score = own + s * kStripTokens + token <= last ? fmaf(score, query.header.factor, bias)
                                                         : kMasked;
        }
      }
    });
  }

  const Tile& tile_;
  int first_;  // strip
  Sums sums_[kWarpStrips];
};

}  // namespace ternd::cuda::flash
