#pragma once

#include <cstdint>

#include "kernels/cache_type.h"
#include "kernels/half.h"
#include "kernels/turbo_format.h"
#include "kernels/types.h"

namespace ternd {

inline constexpr int kHeadSizeMultiple = 16;
inline constexpr int kMaxHeadSize = 256;
inline constexpr int kCacheGroupValues = 32;  // share one f16 scale in q8_0; the last may be short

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
};

}  // namespace ternd
