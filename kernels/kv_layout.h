#pragma once

#include <cstdint>

#include "kernels/cache_type.h"
#include "kernels/half.h"
#include "kernels/types.h"

namespace ternd {

inline constexpr int kHeadSizeMultiple = 16;
inline constexpr int kMaxHeadSize = 256;
inline constexpr int kCacheGroupValues = 32;  // share one f16 scale in q8_0; the last may be short

// One head's keys, or values, for the tokens of one page. Their order is the back end's choice.
constexpr int64_t cache_tile_bytes(CacheType type, int head_size) {
  constexpr int64_t kHalfBytes = sizeof(Half);
  if (type == CacheType::kF16) return kHalfBytes * kPageTokens * head_size;
  return kPageTokens * (head_size + kHalfBytes * divide_up(head_size, kCacheGroupValues));
}

// One layer's part of a page: for each head, a tile of keys and then a tile of values.
struct KvLayout {
  int heads = 0;
  int head_size = 0;
  CacheType key_type = CacheType::kF16;
  CacheType value_type = CacheType::kF16;

  constexpr int64_t key_bytes() const { return cache_tile_bytes(key_type, head_size); }
  constexpr int64_t head_bytes() const {
    return key_bytes() + cache_tile_bytes(value_type, head_size);
  }
  constexpr int64_t bytes() const { return heads * head_bytes(); }
};

}  // namespace ternd
