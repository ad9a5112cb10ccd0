#pragma once

#include <optional>
#include <string_view>

namespace ternd {

// How keys or values are stored in a page.
enum class CacheType { kF16, kQ8_0, kTurbo4, kTurbo3, kTurbo2 };

inline constexpr CacheType kCacheTypes[] = {CacheType::kF16, CacheType::kQ8_0, CacheType::kTurbo4,
                                            CacheType::kTurbo3, CacheType::kTurbo2};

constexpr std::string_view cache_type_name(CacheType type) {
  constexpr std::string_view kNames[] = {"f16", "q8_0", "turbo4", "turbo3", "turbo2"};
  return kNames[static_cast<int>(type)];
}

// The bits that each value takes, not counting its scale.
constexpr int code_bits(CacheType type) {
  constexpr int kBits[] = {16, 8, 4, 3, 2};
  return kBits[static_cast<int>(type)];
}

constexpr bool is_turbo(CacheType type) { return code_bits(type) < 8; }

constexpr std::optional<CacheType> find_cache_type(std::string_view name) {
  for (const CacheType type : kCacheTypes) {
    if (cache_type_name(type) == name) return type;
  }
  return std::nullopt;
}

}  // namespace ternd
