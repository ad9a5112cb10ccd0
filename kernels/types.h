#pragma once

#include <cstdint>

namespace ternd {

using Token = int32_t;
using Position = int32_t;  // index of a token in its sequence
using PageId = int32_t;

inline constexpr int kPageTokens = 64;
inline constexpr int kMaxDraftTokens = 31;  // so that a sequence verifies at most 32 rows a step

template <typename Integer>
constexpr Integer divide_up(Integer count, Integer unit) {
  return (count + unit - 1) / unit;
}

template <typename Integer>
constexpr Integer round_up(Integer count, Integer unit) {
  return divide_up(count, unit) * unit;
}

}  // namespace ternd
