#pragma once

#include "kernels/cuda/attention/tile.cuh"

namespace ternd::cuda::flash {

// One fragment's dimensions of a tile's values, summed by their weights. The queries' own page
// counts whole, so that the sequence of products does not depend on how much of it is written.
template <int kQueries>
class Outputs {
 public:
  using Tile = flash::Tile<kQueries>;
  using Sums = flash::Sums<kQueries>;

  __device__ Outputs(const Tile& tile, int fragment) : tile_(tile), fragment_(fragment) {}

  __device__ __forceinline__ Sums compute() {
    const int bits = tile_.bits(kValues);
    if (bits == 16) {
      add_plain<Halves>();
    } else if (bits == 8) {
      add_plain<Groups<kValues>>();
    } else {
      add_turbo(bits);
    }
    return sums_;
  }

 private:
  // A second pass is for the pages after the queries' own, which only joined rows see.
  __device__ __forceinline__ void add_turbo(int bits) {
    if (tile_.has_sink()) add_precise<1>(0, 1);
#pragma unroll 1
    for (int first = tile_.first_strip; first < tile_.end_strip;) {
      const int end =
          first <= tile_.own_strip ? min(tile_.own_strip, tile_.end_strip) : tile_.end_strip;
      if (bits == 2) add_planes<Planes<2>>(first / kPageStrips, end / kPageStrips);
      if (bits == 3) add_planes<Planes<3>>(first / kPageStrips, end / kPageStrips);
      if (bits == 4) add_planes<Planes<4>>(first / kPageStrips, end / kPageStrips);
      first = min(end + kPageStrips, tile_.end_strip);
      add_precise<kPageStrips>(end, first);
    }
  }

  template <typename Format>
  __device__ __forceinline__ typename Format::Raw load(int64_t strip) const {
    return Format::load(tile_.strip(kValues, strip), fragment_, tile_.layer.head_size);
  }

  template <typename Format>
  __device__ __forceinline__ void add_plain() {
    in_batches<Format::kBatch>(
        tile_.first_strip, tile_.end_strip, [&](int64_t strip) { return load<Format>(strip); },
        [&](int strip, const typename Format::Raw& raw) {
          Fragment rows = Format::decode(raw);
          if (strip >= tile_.own_strip) rows.keep_inner(tile_.tokens - strip * kStripTokens);
          tile_.multiply(rows, tile_.memory.weights[strip], sums_);
        });
  }

  template <int kBatch>
  __device__ __forceinline__ void add_precise(int first, int end) {
    in_batches<kBatch>(
        first, end, [&](int64_t strip) { return load<Bytes>(strip); },
        [&](int strip, const Bytes::Raw& raw) { add_scaled(Bytes::decode(raw), strip); });
  }

  template <typename Format>
  __device__ __forceinline__ void add_planes(int first_page, int end_page) {
    in_batches<kTileStrips / kPageStrips>(
        first_page, end_page,
        // A page's first strip may be the sink.
        [&](int64_t page) {
          return Format::load(tile_.strip(kValues, page * kPageStrips + 1), fragment_);
        },
        [&](int page, const typename Format::Raw& raw) {
#pragma unroll
          for (int s = 0; s < kPageStrips; ++s) {
            if (s == 0 && page == 0 && tile_.has_sink()) continue;
            add_scaled(Format::decode(raw, s), page * kPageStrips + s);
          }
        });
  }

  // Any code is finite, and the scales of unwritten slots are 0.
  __device__ __forceinline__ void add_scaled(Fragment rows, int strip) {
    const Half* scales = tile_.memory.value_scales + strip * kStripTokens;
    rows.scale_inner(reinterpret_cast<const uint2*>(scales)[lane_index() % 4]);
    tile_.multiply(rows, tile_.memory.weights[strip], sums_);
  }

  const Tile& tile_;
  int fragment_;
  Sums sums_;
};

}  // namespace ternd::cuda::flash
