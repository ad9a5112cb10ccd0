#pragma once

#include "kernels/cuda/attention/pages.cuh"
#include "kernels/sycl/team.h"

// How a team reads the pages that kernels/cuda/attention/pages.cuh lays out. Lane l takes outer
// index l of a fragment, with all 16 inner ones: a token's dimensions of keys, or a dimension's
// tokens of values.
namespace ternd::sycl::flash {

static_assert(kTeamLanes == kFragmentSide);

struct Line {
  float values[kFragmentSide];

  // Lane i has the factor of inner index i.
  __device__ float dot(float factor) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kFragmentSide; ++i) sum = fmaf(values[i], from_lane(factor, i), sum);
    return sum;
  }
};

// The levels of three bits of a code, a byte for each. With four bits they are the magnitudes.
constexpr uint64_t pack_levels(int bits) {
  const std::span<const int8_t> levels = turbo::levels_of(bits).subspan(bits == 4 ? 8 : 0);
  uint64_t packed = 0;
  for (size_t i = 0; i < levels.size(); ++i) {
    packed |= uint64_t{static_cast<uint8_t>(levels[i])} << 8 * i;
  }
  return packed;
}

// Each kind of cache has a kernel of its own.
enum class Cache { kHalves, kGroups, kTurbo };

// The keys or the values of 16 tokens.
template <Cache kCache>
struct Strip {
  std::byte* start;  // or with fewer than 8 bits, that of its page's tile
  int bits;
  int index;  // in its page

  // The strip of that number in the sequence, as the queries at `finder.place` read it.
  __device__ static Strip find(const TileFinder& finder, int number) {
    const int page = number / kPageStrips;
    const int index = number % kPageStrips;
    if constexpr (kCache == Cache::kTurbo) {
      if (page == finder.place.position / kPageTokens) {
        return {finder.precise(index * kStripTokens), turbo::kPreciseBits, index};
      }
      if (number == 0) return {finder.sink(), turbo::kPreciseBits, 0};
    }
    const TileFormat& format = finder.format();
    return {finder.packed(page) + (format.bits < 8 ? 0 : index * format.strip_bytes), format.bits,
            index};
  }

  // That of token l in lane l, over kCodeUnit if the strip holds codes.
  __device__ float scale(const Layer& layer, int fragment) const {
    if (kCache == Cache::kHalves) return 1;
    const int group = kCache == Cache::kGroups ? fragment * kFragmentSide / kCacheGroupValues : 0;
    const Half* scales = is_planes()
                             ? plane_scales(start, layer.head_size, bits) + index * kStripTokens
                             : strip_scales(start, layer.head_size) + group * kStripTokens;
    return from_half(__ldg(scales + static_cast<unsigned>(team_lane()))) * (1.0F / kCodeUnit);
  }

  __device__ Line read(int fragment) const {
    if (kCache == Cache::kHalves) return read_halves(fragment);
    return is_planes() ? read_planes(fragment) : read_bytes(fragment);
  }

 private:
  __device__ bool is_planes() const { return kCache == Cache::kTurbo && bits < 8; }

  // Two neighbouring outer indices share their words.
  __device__ static int odd() { return team_lane() % 2; }

  // The lane's words of a block that has kWords for each pair of lanes. An address is costly to
  // compute and to keep, so each load is wide, and its offset has 32 bits.
  template <int kWords>
  __device__ auto load(unsigned block) const {
    using Words = uint32_t __attribute__((ext_vector_type(kWords), aligned(16)));
    const unsigned offset = (block * (kTeamLanes / 2) + team_lane() / 2U) * (4U * kWords);
    return *(const __attribute__((opencl_global)) Words*)(start + offset);
  }

  __device__ Line read_halves(int fragment) const {
    const auto words = load<16>(fragment);
    Line line;
#pragma unroll
    for (int i = 0; i < kFragmentSide; ++i) {
      const uint32_t word = odd() != 0 ? words[i | 1] : words[i & ~1];
      line.values[i] = from_half(static_cast<Half>(word >> i % 2 * 16));
    }
    return line;
  }

  __device__ Line read_bytes(int fragment) const {
    const auto words = load<8>(fragment);
    Line line;
#pragma unroll
    for (int i = 0; i < kFragmentSide; ++i) {
      const uint32_t word = (words[i / 2] >> 16 * odd()) ^ 0x8080;
      line.values[i] = static_cast<int8_t>(word >> i % 2 * 8);
    }
    return line;
  }

  __device__ Line read_planes(int fragment) const {
    constexpr uint32_t kEachNibble = 0x11111111;
    uint32_t codes[4] = {};
    uint32_t signs[4] = {};
#pragma unroll
    for (int bit = 0; bit <= kSignBit; ++bit) {
      if (bit >= bits) break;
      const auto words = load<4>(fragment * bits + bit);
#pragma unroll
      for (int t = 0; t < 4; ++t) {
        if (bit == kSignBit) signs[t] = words[t] >> (index + 4 * odd());
        if (bit < kSignBit) codes[t] |= (words[t] >> (index + 8 * odd()) & kEachNibble) << bit;
      }
    }
    constexpr uint64_t kLevels[] = {pack_levels(2), pack_levels(3), pack_levels(4)};
    const uint64_t levels = bits == 2 ? kLevels[0] : bits == 3 ? kLevels[1] : kLevels[2];
    const auto low = static_cast<uint32_t>(levels);
    const auto high = static_cast<uint32_t>(levels >> 32);
    Line line;
#pragma unroll
    for (int k = 0; k < kFragmentSide; ++k) {
      const int i = k % 4;
      const uint32_t code = codes[k / 4] >> 4 * (i / 2 * 4 + i % 2);
      const float level = static_cast<int8_t>(((code & 4) != 0 ? high : low) >> (code << 3 & 24));
      const uint32_t sign = signs[k / 4] >> 4 * (i % 2 * 4 + i / 2 * 2) << 31;
      line.values[k] = __uint_as_float(__float_as_uint(level) ^ sign);
    }
    return line;
  }
};

}  // namespace ternd::sycl::flash
