#pragma once

#include "kernels/cuda/attention/pages.cuh"

// Turns the bytes of a page into f16 operands in registers. Each format loads a lane's `Raw` share
// of a fragment and decodes it in a separate call, so that kBatch loads can be on their way at
// once.
namespace ternd::cuda::flash {

struct Fragment {
  uint32_t pairs[4];

  // Each word has a half for two of the lane's four inner indices.
  __device__ void scale_inner(uint2 factors) {
#pragma unroll
    for (int r = 0; r < 4; ++r) pairs[r] = fma_halves(pairs[r], r < 2 ? factors.x : factors.y, 0);
  }

  // The word has a half for each of the lane's two outer indices.
  __device__ void scale_outer(uint32_t factors) {
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      pairs[r] = fma_halves(pairs[r], permute_bytes(factors, 0, r % 2 == 0 ? 0x1010 : 0x3232), 0);
    }
  }

  // Clears the inner indices from `count` on, which may hold NaN.
  __device__ void keep_inner(int count) {
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const int kept = count - lane_index() % 4 * 4 - r / 2 * 2;
      pairs[r] &= kept > 1 ? 0xffffffff : kept > 0 ? 0xffff : 0;
    }
  }
};

template <typename Word>
__device__ __forceinline__ const Word* lane_word(const std::byte* fragments, int64_t fragment) {
  return reinterpret_cast<const Word*>(fragments) + (fragment * kWarpLanes + lane_index());
}

struct Halves {
  static constexpr int kBatch = 8;
  using Raw = uint4;

  __device__ static Raw load(std::byte* strip, int64_t fragment, int /*head_size*/) {
    // A load of read-only memory would be free to move past the barrier of `in_batches`.
    return __ldcg(lane_word<uint4>(strip, fragment));
  }
  __device__ static Fragment decode(const Raw& raw) { return {{raw.x, raw.y, raw.z, raw.w}}; }
};

// Codes of 8 bits, without their scales.
struct Bytes {
  static constexpr int kBatch = 8;
  using Raw = uint2;

  __device__ static Raw load(std::byte* strip, int64_t fragment, int /*head_size*/) {
    return __ldg(lane_word<uint2>(strip, fragment));
  }

  // With 0x64 as its high byte, a byte becomes the half 1024 + 128 + code, which is then divided by
  // 128, less 9.
  __device__ static Fragment decode(const Raw& raw) {
    static_assert(kCodeUnit == 128);
    Fragment fragment;
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      const uint32_t pair =
          permute_bytes(r < 2 ? raw.x : raw.y, 0x64, r % 2 == 0 ? 0x4140 : 0x4342);
      fragment.pairs[r] = fma_halves(pair, 0x20002000, 0xc880c880);
    }
    return fragment;
  }
};

// q8_0, with its scales.
template <Side kSide>
struct Groups {
  static constexpr int kBatch = 8;
  using Scales = std::conditional_t<kSide == kKeys, uint32_t, uint2>;
  struct Raw {
    Bytes::Raw codes;
    Scales scales;
  };

  __device__ static Raw load(std::byte* strip, int64_t fragment, int head_size) {
    static_assert(kCacheGroupValues == 2 * kFragmentSide);
    const Half* scales = strip_scales(strip, head_size) + (fragment >> 1) * kStripTokens;
    const int index = kSide == kKeys ? lane_index() / 4 : lane_index() % 4;
    return {Bytes::load(strip, fragment, head_size),
            __ldg(reinterpret_cast<const Scales*>(scales) + index)};
  }

  __device__ static Fragment decode(const Raw& raw) {
    Fragment fragment = Bytes::decode(raw.codes);
    if constexpr (kSide == kKeys) {
      fragment.scale_outer(raw.scales);
    } else {
      fragment.scale_inner(raw.scales);
    }
    return fragment;
  }
};

// Byte `byte` of the halves that four codes from `first` stand for. With four bits, the codes here
// are magnitudes.
constexpr uint32_t level_bytes(int bits, size_t first, int byte) {
  const std::span<const int8_t> levels = turbo::levels_of(bits).subspan(bits == 4 ? 8 : 0);
  uint32_t bytes = 0;
  for (size_t i = first; i < first + 4 && i < levels.size(); ++i) {
    const auto single = std::bit_cast<uint32_t>(static_cast<float>(levels[i]) / kCodeUnit);
    const uint32_t half = (single >> 16 & 0x8000) | ((single & 0x7fffffff) - (112U << 23)) >> 13;
    bytes |= (half >> 8 * byte & 0xff) << 8 * (i - first);
  }
  return bytes;
}

// One fragment of each of a page's strips, without their scales.
template <int kBits>
struct Planes {
  static constexpr int kBatch = 8;
  struct Raw {
    uint32_t words[kBits];
  };

  __device__ static Raw load(std::byte* tile, int64_t fragment) {
    Raw raw;
    const auto* words = lane_word<uint32_t>(tile, fragment * kBits);
#pragma unroll
    for (int bit = 0; bit < kBits; ++bit) raw.words[bit] = __ldg(words + bit * kWarpLanes);
    return raw;
  }

  __device__ static Raw skip_strips(Raw raw, int strips) {
#pragma unroll
    for (uint32_t& word : raw.words) word >>= strips;
    return raw;
  }

  __device__ static Fragment decode(const Raw& raw, int strip) {
    uint32_t codes = 0;
#pragma unroll
    for (int bit = 0; bit < (kBits < kSignBit ? kBits : kSignBit); ++bit) {
      const uint32_t word = raw.words[bit];
      codes |= (bit < strip ? word >> (strip - bit) : word << (bit - strip)) & 0x11111111U << bit;
    }
    Fragment fragment;
#pragma unroll
    for (int r = 0; r < 4; r += 2) {
      const uint32_t low = permute_bytes(kLow0, kLow4, codes >> 8 * r);
      const uint32_t high = permute_bytes(kHigh0, kHigh4, codes >> 8 * r);
      fragment.pairs[r] = permute_bytes(low, high, 0x5140);
      fragment.pairs[r + 1] = permute_bytes(low, high, 0x7362);
    }
    if constexpr (kBits > kSignBit) {
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        fragment.pairs[r] |= raw.words[kSignBit] << (15 - 4 * r - strip) & 0x80008000;
      }
    }
    return fragment;
  }

 private:
  static constexpr uint32_t kLow0 = level_bytes(kBits, 0, 0);
  static constexpr uint32_t kLow4 = level_bytes(kBits, 4, 0);
  static constexpr uint32_t kHigh0 = level_bytes(kBits, 0, 1);
  static constexpr uint32_t kHigh4 = level_bytes(kBits, 4, 1);
};

// use(index, load(index)) for each index in [first, end), with the loads of a batch ahead of it.
// The index has 64 bits so that the loads' addresses differ by constants.
template <int kBatch, typename Load, typename Use>
__device__ __forceinline__ void in_batches(int first, int end, const Load& load, const Use& use) {
#pragma unroll 1
  for (; first < end; first += kBatch) {
    decltype(load(0)) raw[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i == 0 || first + i < end) raw[i] = load(int64_t{first} + i);
    }
    __syncwarp();  // or the compiler would move each load down to its use
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i == 0 || first + i < end) use(first + i, raw[i]);
    }
  }
}

}  // namespace ternd::cuda::flash
