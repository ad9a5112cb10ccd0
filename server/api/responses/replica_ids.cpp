#include "server/api/responses/replica_ids.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/base/api_error.h"

namespace ternd::api::responses {
namespace {

// These are the characters that HAProxy allows, and none needs escaping in a URL.
bool is_replica_name(std::string_view name) {
  constexpr size_t kLongestName = 128;
  return !name.empty() && name.size() <= kLongestName && std::ranges::all_of(name, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
           std::string_view("-_.:").find(c) != std::string_view::npos;
  });
}

std::string_view after_underscore(std::string_view text) {
  const size_t at = text.find('_');
  return at == std::string_view::npos ? std::string_view() : text.substr(at + 1);
}

}  // namespace

std::string id_suffix(const http::RequestHead& head) {
  const std::string_view name = head.header("x-ternd-replica");
  return is_replica_name(name) ? fmt::format("_{}", name) : std::string();
}

void redirect_to_holder(const http::RequestHead& head, std::string_view id) {
  if (head.header("x-ternd-unread").empty()) return;
  const std::string_view holder = after_underscore(after_underscore(id));
  if (!is_replica_name(holder) || holder == head.header("x-ternd-replica")) return;
  // With only a query, the address keeps whatever prefix a proxy has taken off.
  const std::string location = fmt::format("?replica={}", holder);
  throw ApiError(307, "stored_elsewhere",
                 fmt::format("Another replica stores what this request names. Send it again with "
                             "'{}' after its path.",
                             location))
      .with_headers({{"Location", location}});
}

}  // namespace ternd::api::responses
