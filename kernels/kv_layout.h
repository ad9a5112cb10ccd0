#pragma once

#include <cstdint>

#include "kernels/cache_type.h"
#include "kernels/half.h"
#include "kernels/turbo_format.h"
#include "kernels/types.h"

namespace ternd {

inline constexpr int kHeadSizeMultiple = 16;
inline constexpr int kMaxOrdinaryHeadSize = 256;
inline constexpr int kMaxHeadSize = 512;      // the only size above the ordinary ones
inline constexpr int kCacheGroupValues = 32;  // share one f16 scale in q8_0; the last may be short

constexpr bool is_head_size(int64_t size) {
  return size == kMaxHeadSize ||
         (size > 0 && size % kHeadSizeMultiple == 0 && size <= kMaxOrdinaryHeadSize);
}

// Keys and values are cached as one type, except that turbo values may have q8_0 keys.
constexpr bool is_cache_pair(CacheType keys, CacheType values) {
  return keys == values || (keys == CacheType::kQ8_0 && is_turbo(values));
}

// One layer's part of a page: for each head, a tile of keys and then a tile of values. The order
// within a tile is the back end's choice.
struct KvLayout {
  int heads = 0;
  int head_size = 0;
  CacheType key_type = CacheType::kF16;
  CacheType value_type = CacheType::kF16;

  bool operator==(const KvLayout&) const = default;

  // With turbo values the keys are turbo codes too, which have 8 bits if their type is q8_0.
  constexpr bool is_turbo() const { return ternd::is_turbo(value_type); }

  constexpr int64_t tile_bytes(CacheType type) const {
    constexpr int64_t kHalfBytes = sizeof(Half);
    if (is_turbo()) return turbo::tile_bytes(code_bits(type), head_size);
    if (type == CacheType::kF16) return kHalfBytes * kPageTokens * head_size;
    return kPageTokens * (head_size + kHalfBytes * divide_up(head_size, kCacheGroupValues));
  }
  constexpr int64_t key_bytes() const { return tile_bytes(key_type); }
  constexpr int64_t head_bytes() const { return key_bytes() + tile_bytes(value_type); }
  constexpr int64_t bytes() const { return heads * head_bytes(); }

  constexpr int tiles() const { return 2 * heads; }
  constexpr int64_t precise_tile_bytes() const {
    return turbo::tile_bytes(turbo::kPreciseBits, head_size);
  }
  constexpr int64_t precise_strip_bytes() const {
    return turbo::strip_bytes(turbo::kPreciseBits, head_size);
  }

  // The room for TurboLayer::spills in a step of so many rows, in which every second row may be the
  // last of its page.
  constexpr int64_t most_spill_bytes(int rows) const {
    return rows / 2 * precise_tile_bytes() * tiles();
  }
};

// Which of a sequence's pages a layer lies in. A layer that keeps only a sliding window has no part
// in the pages of tokens. Such layers share a block of `count` pages for every kPageTokens tokens,
// and the blocks behind the window are gone.
struct WindowPage {
  int count = 0;  // 0 for a layer that is in the pages of tokens
  int index = 0;  // within each block

  bool operator==(const WindowPage&) const = default;
};

}  // namespace ternd
