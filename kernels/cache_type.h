#pragma once

#include <optional>
#include <string_view>

namespace ternd {

// How keys or values are stored in a page.
enum class CacheType { kF16, kQ8_0 };

inline constexpr CacheType kCacheTypes[] = {CacheType::kF16, CacheType::kQ8_0};

constexpr std::string_view cache_type_name(CacheType type) {
  return type == CacheType::kF16 ? "f16" : "q8_0";
}

constexpr std::optional<CacheType> find_cache_type(std::string_view name) {
  for (const CacheType type : kCacheTypes) {
    if (cache_type_name(type) == name) return type;
  }
  return std::nullopt;
}

}  // namespace ternd
