#pragma once

#include "kernels/cuda/attention/fragments.cuh"
#include "kernels/cuda/attention/softmax.cuh"

// What a block shares while it takes a task's queries through one tile.
//
// Keys and values are the rows of every product and queries its columns, eight to an octet. So
// decoding wastes few columns, each code is decoded once, and no column's arithmetic depends on
// another. For the scores each warp takes two strips, and for the outputs some dimensions.
namespace ternd::cuda::flash {

inline constexpr int kOctet = 8;
inline constexpr int kTileStrips = kTileTokens / kStripTokens;
inline constexpr int kWarpStrips = kWarpLanes / kStripTokens;
inline constexpr int kSpanWarps = kTileStrips / kWarpStrips;

// The columns of a product: [query][inner index], as halves.
template <int kQueries>
struct alignas(16) Columns {
  uint2 lanes[kQueries / kOctet][kWarpLanes];
};

// Lane 4g + t has outer indices 2g, in values 0 and 1, and 2g + 1, for queries 2t and 2t + 1.
template <int kQueries>
struct Sums {
  float octets[kQueries / kOctet][4] = {};
};

struct TaskQuery {
  QueryHeader header;
  Position first_seen;
  Position last_seen;
};

// In shared memory, this struct is followed by the queries' columns, and then each warp's page
// angles.
template <int kQueries>
struct alignas(16) TileMemory {
  Columns<kQueries> weights[kTileStrips];
  float maxima[kQueries][kSpanWarps];
  float totals[kQueries][kSpanWarps];
  float tile_maxima[kQueries];
  Half value_scales[kTileTokens];
  TaskQuery queries[kQueries];
  Softmax open_spans[kTopLevel][kQueries];
  Merge merges[kTopLevel][kQueries];
  // Where each strip is, or its page if that is in planes. Tiles take the two sets in turn.
  std::byte* strips[2][2][kTileStrips];

  constexpr static int bytes(const Layer& layer) {
    return static_cast<int>(sizeof(TileMemory) +
                            layer.query_halves() / kFragmentSide * sizeof(Columns<kQueries>) +
                            kSpanWarps * layer.bias.width * sizeof(float));
  }

  __device__ Columns<kQueries>* query_columns() {
    return reinterpret_cast<Columns<kQueries>*>(this + 1);
  }
  __device__ float* page_angles(const Layer& layer, int warp) {
    return reinterpret_cast<float*>(query_columns() + layer.query_halves() / kFragmentSide) +
           warp * layer.bias.width;
  }
};

// Strips are numbered within the tile.
template <int kQueries>
struct Tile {
  const Layer& layer;
  TileMemory<kQueries>& memory;
  int turn;
  int warp;
  int octets;
  Position first;
  int first_strip;  // these two bound the whole pages that may be read
  int end_strip;
  int own_strip;  // the first of the queries' own page, which may be outside the tile
  int tokens;     // up to the last that the last query sees, which may also be outside the tile

  __device__ int fragments() const { return layer.head_size / kFragmentSide; }
  __device__ int bits(Side side) const { return layer.pages.formats[side].bits; }
  __device__ std::byte*& strip(Side side, int64_t index) const {
    return memory.strips[turn][side][index];
  }

  __device__ bool is_own(int index) const {
    return static_cast<unsigned>(index - own_strip) < kPageStrips;
  }
  __device__ bool has_sink() const { return first == 0 && first_strip == 0 && own_strip > 0; }
  __device__ bool is_planes(Side side, int index) const {
    return bits(side) < 8 && !is_own(index) && !(index == 0 && has_sink());
  }

  // A strip's scales in a turbo cache.
  __device__ const Half* scales(Side side, int index) const {
    if (!is_planes(side, index)) return strip_scales(strip(side, index), layer.head_size);
    return plane_scales(strip(side, index), layer.head_size, bits(side)) +
           index % kPageStrips * kStripTokens;
  }

  template <typename Visit>
  __device__ __forceinline__ void for_octets(const Visit& visit) const {
#pragma unroll
    for (int octet = 0; octet < kQueries / kOctet; ++octet) {
      if (octet == 0 || octet < octets) visit(octet);
    }
  }

  // visit(query, octet, c) for the lane's queries, whose sums are values c and c + 2 of that octet.
  template <typename Visit>
  __device__ __forceinline__ void for_queries(const Visit& visit) const {
    for_octets([&](int octet) {
#pragma unroll
      for (int c = 0; c < 2; ++c) visit(octet * kOctet + lane_index() % 4 * 2 + c, octet, c);
    });
  }

  __device__ __forceinline__ void multiply(const Fragment& rows, const Columns<kQueries>& columns,
                                           Sums<kQueries>& sums) const {
    for_octets([&](int octet) {
      const uint2 column = columns.lanes[octet][lane_index()];
      mma_halves(sums.octets[octet], rows.pairs, column.x, column.y);
    });
  }
};

}  // namespace ternd::cuda::flash
