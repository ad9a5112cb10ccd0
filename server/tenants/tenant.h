#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ternd {

// The tenant of a server that has no others, and of the keys that flags give.
inline constexpr std::string_view kDefaultTenant = "default";

using KeyHash = std::array<unsigned char, 32>;  // SHA-256

// What is unset has no limit. The tokens that count are uncached prompt tokens and output.
struct TenantLimits {
  std::optional<int64_t> requests_per_minute;
  std::optional<int64_t> tokens_per_minute;
  std::optional<int64_t> tokens_per_day;
  std::optional<int64_t> concurrent_requests;
  // Unfinished sequences, beyond one for each slot. If it is unset, the server's limit applies.
  std::optional<int64_t> queue_length;
  std::optional<int64_t> max_tokens;  // in one reply; the server's limit applies too
};

struct Tenant {
  std::string name;
  std::vector<KeyHash> keys;
  double weight = 1;
  bool admin = false;
  TenantLimits limits;
  std::string user_header;          // in lower case; empty if its requests name no end user
  std::string cache_group;          // empty for a private cache
  std::vector<std::string> models;  // the names of those that it may use; empty for all
};

}  // namespace ternd
