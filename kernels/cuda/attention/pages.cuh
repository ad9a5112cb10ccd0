#pragma once

#include "kernels/cuda/attention/layer.h"
#include "kernels/cuda/device.cuh"

// A tile is stored as the tensor cores want it, so a warp loads its operands straight from a page.
//
// A fragment is 16 tokens by 16 dimensions, and its product sums over the `inner` of the two: the
// dimensions of keys, or the tokens of values. Lane 4g + t holds outer 2g and 2g + 1 by inner 4t to
// 4t + 3, as eight elements.
//
//   16 bits   [strip][fragment][lane][element]
//   8 bits    the same, plus 128; each strip ends in its scales, as [group][token]
//   fewer     [fragment][bit][lane], as words with a nibble for each element and in that a bit for
//             each strip; then the scales of all tokens
//
// Four bits are a magnitude and a sign. The signs' nibbles are in the order 0 2 4 6 1 3 5 7, so
// that one shift brings two of them to the signs of two halves.
namespace ternd::cuda::flash {

using turbo::kStripTokens;
inline constexpr int kLaneElements = 8;
inline constexpr int kSignBit = 3;
static_assert(turbo::kSinkTokens == kStripTokens);

// Tells the compiler that branches on it take a whole warp.
__device__ __forceinline__ int uniform_warp_index() {
  return __shfl_sync(kAllLanes, warp_index(), 0);
}

// The index of a value in a strip of 16 or 8 bits.
__device__ __forceinline__ int element_index(Side side, int token, int dimension) {
  const int outer = side == kKeys ? token : dimension % kFragmentSide;
  const int inner = side == kKeys ? dimension % kFragmentSide : token;
  const int lane = dimension / kFragmentSide * kWarpLanes + outer / 2 * 4 + inner / 4;
  return lane * kLaneElements + inner / 2 % 2 * 4 + outer % 2 * 2 + inner % 2;
}

__device__ __forceinline__ Half* strip_scales(std::byte* strip, int head_size) {
  return reinterpret_cast<Half*>(strip + kStripTokens * head_size);
}

__device__ __forceinline__ Half* plane_scales(std::byte* tile, int head_size, int bits) {
  return reinterpret_cast<Half*>(tile + kPageTokens / 8 * head_size * bits);
}

// Finds one head's keys or values for the rows at one place.
struct TileFinder {
  const Layer& layer;
  const Place& place;
  int head;
  Side side;

  __device__ const TileFormat& format() const { return layer.pages.formats[side]; }

  __device__ std::byte* packed(int page) const {
    const int entry = place.page_table + page * layer.pages.id_stride + layer.pages.id_offset;
    return layer.pages.first_page + page_offset(entry) + head * layer.pages.head_bytes +
           format().offset;
  }

  __device__ std::byte* sink() const {
    return precise_copy(place.precise_table, layer.pages.first_strip,
                        layer.pages.strips_per_lead_page, layer.pages.precise_strip_bytes);
  }

  __device__ std::byte* tail() const {
    return precise_copy(place.precise_table + layer.pages.lead_pages, layer.pages.first_tile,
                        layer.pages.tiles_per_tail_page, precise_bytes());
  }

  __device__ std::byte* spilled(int spill) const {
    return layer.pages.spills + ((spill * layer.heads + head) * 2 + side) * precise_bytes();
  }

  // The strip with that slot of the place's own page.
  __device__ std::byte* precise(int slot) const {
    return precise_strip(place.spill == kNotSpilled ? tail() : spilled(place.spill), slot);
  }

  __device__ std::byte* precise_strip(std::byte* tile, int slot) const {
    return tile + slot / kStripTokens * layer.pages.precise_strip_bytes;
  }

 private:
  // The layer's copies are numbered from `first`, in the pages that start at `table`.
  __device__ std::byte* precise_copy(int table, int first, int per_page, int64_t bytes) const {
    const int number = first + 2 * head + side;
    return layer.pages.pool + page_offset(table + number / per_page) + number % per_page * bytes;
  }
  __device__ int64_t precise_bytes() const {
    return int64_t{kPageStrips} * layer.pages.precise_strip_bytes;
  }
  __device__ int64_t page_offset(int index) const {
    return __ldg(layer.pages.ids + index) * layer.pages.page_stride;
  }
};

}  // namespace ternd::cuda::flash
