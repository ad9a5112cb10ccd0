#pragma once

#include "kernels/cpu/kernel_set.h"
#include "kernels/cpu/vector/float_tile.h"

// How a page holds one head, as strips for the float product. In attention's first half a lane is
// a token, and in its second a dimension:
//
//   keys    [token / 16][dimension][token % 16]
//   values  [dimension / 16][token][dimension % 16]
//
// In q8_0 these are int8, followed by f16 scales as [dimension / 32][token].
namespace ternd::cpu::TERND_ISA {
namespace {

enum class Side { kKeys, kValues };

// The distance between two strips, in values.
template <Side kSide>
TERND_INLINE ptrdiff_t strip_stride(int head_size) {
  return ptrdiff_t{kStripValues} * (kSide == Side::kKeys ? head_size : kPageTokens);
}

// Each source prefetches the place `ahead` bytes on, which is the same place in the next page.
struct HalfSource {
  const Half* halves;
  ptrdiff_t stride;
  ptrdiff_t ahead;

  TERND_INLINE Floats read(int strip, ptrdiff_t k, int part) const {
    const Half* values = halves + strip * stride + k * kStripValues + part * kLanes;
    if (part == 0) __builtin_prefetch(reinterpret_cast<const std::byte*>(values) + ahead, 0, 2);
    return load_halves(values);
  }
};

template <Side kSide>
struct IntegerSource {
  const int8_t* integers;
  ptrdiff_t stride;
  ptrdiff_t ahead;
  const float* scales;  // the tile's, widened

  TERND_INLINE Floats read(int strip, ptrdiff_t k, int part) const {
    const int8_t* bytes = integers + strip * stride + k * kStripValues;
    if (part == 0) __builtin_prefetch(bytes + ahead, 0, 2);
    const Floats values = to_floats(load_int8s(bytes, part));
    if constexpr (kSide == Side::kKeys) {
      const float* group = scales + static_cast<size_t>(k) / kCacheGroupValues * kPageTokens;
      return values * load(group + strip * kStripValues + part * kLanes);
    }
    const float* group = scales + strip * kStripValues / kCacheGroupValues * kPageTokens;
    return values * splat(group[k]);
  }
};

// A span's queries in tiles of rows, each with the slots of one page that its last query sees.
struct QueryTiles {
  struct Tile {
    int first;
    int rows;
    int slots;
  };

  Tile tiles[kMaxSpanQueries / kMaxTileRows];
  int count = 0;
};
static_assert(kMaxSpanQueries % kMaxTileRows == 0);

// One page's keys or values for one head, of either type.
template <Side kSide>
class CacheTile {
 public:
  // `ahead` is the distance to the tile to prefetch.
  CacheTile(CacheType type, const std::byte* bytes, int head_size, ptrdiff_t ahead)
      : type_(type), bytes_(bytes), head_size_(head_size), ahead_(ahead) {
    if (type == CacheType::kF16) return;
    const auto* halves = reinterpret_cast<const Half*>(bytes + kPageTokens * head_size);
    const int groups = (head_size + kCacheGroupValues - 1) / kCacheGroupValues;
    for (int i = 0; i < groups * kPageTokens; i += kLanes)
      store(scales_ + i, load_halves(halves + i));
  }

  // Keys take queries [head_size] to scores [kPageTokens], and values take weights to outputs.
  void multiply(const QueryTiles& queries, const float* inputs, float* sums) const {
    if (type_ == CacheType::kF16) return multiply_halves(queries, inputs, sums);
    if (queries.count > 1) return multiply_decoded(queries, inputs, sums);
    const QueryTiles::Tile& tile = queries.tiles[0];
    multiply_strips(operands(tile, inputs, sums), tile.rows, integers(), strips(tile));
  }

 private:
  static constexpr bool kIsKeys = kSide == Side::kKeys;

  // So much of a strip is decoded at a time, which leaves half of L1 to the queries and sums.
  static constexpr int kDecodedDepth = 64;

  int depth(const QueryTiles::Tile& tile) const { return kIsKeys ? head_size_ : tile.slots; }

  int strips(const QueryTiles::Tile& tile) const {
    return ((kIsKeys ? tile.slots : head_size_) + kStripValues - 1) / kStripValues;
  }

  FloatOperands operands(const QueryTiles::Tile& tile, const float* inputs, float* sums) const {
    const int input_stride = kIsKeys ? head_size_ : kPageTokens;
    const int sum_stride = kIsKeys ? kPageTokens : head_size_;
    return {inputs + tile.first * input_stride, input_stride, sums + tile.first * sum_stride,
            sum_stride, depth(tile)};
  }

  IntegerSource<kSide> integers() const {
    return {reinterpret_cast<const int8_t*>(bytes_), strip_stride<kSide>(head_size_), ahead_,
            scales_};
  }

  void multiply_halves(const QueryTiles& queries, const float* inputs, float* sums) const {
    for (int i = 0; i < queries.count; ++i) {
      const QueryTiles::Tile& tile = queries.tiles[i];
      const HalfSource source{reinterpret_cast<const Half*>(bytes_),
                              strip_stride<kSide>(head_size_), i + 1 == queries.count ? ahead_ : 0};
      multiply_strips(operands(tile, inputs, sums), tile.rows, source, strips(tile));
    }
  }

  // Decoding costs nearly as much as a tile's multiplications, so several tiles share it: a few
  // strips at a time, which stay in L1. They see the floats that one tile would decode for itself.
  void multiply_decoded(const QueryTiles& queries, const float* inputs, float* sums) const {
    const QueryTiles::Tile& last = queries.tiles[queries.count - 1];
    alignas(kCacheLineBytes) float decoded[kTileStrips * kDecodedDepth * kStripValues];
    const FloatSource<kStripValues> source{decoded, kDecodedDepth * kStripValues};
    for (int first = 0; first < strips(last); first += kTileStrips) {
      for (int from = 0; from < depth(last); from += kDecodedDepth) {
        for (int s = 0; s < smaller(kTileStrips, strips(last) - first); ++s) {
          decode(first + s, from, smaller(from + kDecodedDepth, depth(last)),
                 decoded + s * source.strip_stride);
        }
        for (int i = 0; i < queries.count; ++i) {
          const QueryTiles::Tile& tile = queries.tiles[i];
          FloatOperands part = operands(tile, inputs + from, sums + first * kStripValues);
          part.depth = smaller(part.depth - from, kDecodedDepth);
          multiply_strips(part, tile.rows, source, smaller(kTileStrips, strips(tile) - first));
        }
      }
    }
  }

  void decode(int strip, int from, int to, float* __restrict decoded) const {
    const IntegerSource<kSide> source = integers();
    for (int k = from; k < to; ++k, decoded += kStripValues) {
      TERND_UNROLL
      for (int part = 0; part < kParts; ++part)
        store(decoded + part * kLanes, source.read(strip, k, part));
    }
  }

  CacheType type_;
  const std::byte* bytes_;
  int head_size_;
  ptrdiff_t ahead_;
  float scales_[kMaxHeadSize / kCacheGroupValues * kPageTokens];
};

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
