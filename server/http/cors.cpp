#include "server/http/cors.h"

#include <algorithm>

namespace ternd::http {

Headers Cors::headers(const RequestHead& head) const {
  if (origins_.empty()) return {};
  Headers headers = {{"Vary", "Origin"}};
  if (const std::string_view origin = head.header("origin"); allows(origin)) {
    headers.emplace_back("Access-Control-Allow-Origin", origin);
    headers.emplace_back("Access-Control-Expose-Headers", "*");
  }
  return headers;
}

std::optional<Response> Cors::preflight(const RequestHead& head) const {
  if (head.method != "OPTIONS" || !allows(head.header("origin"))) return std::nullopt;
  Response response{.content_type = "text/plain",
                    .headers = {{"Access-Control-Allow-Methods", "GET, HEAD, POST, DELETE"},
                                {"Access-Control-Max-Age", "600"}}};
  // A wildcard would not cover Authorization, and each SDK adds headers of its own.
  if (const auto wanted = head.header("access-control-request-headers"); !wanted.empty()) {
    response.headers.emplace_back("Access-Control-Allow-Headers", wanted);
  }
  // Chrome asks this before it lets a public page call a private address.
  if (!head.header("access-control-request-private-network").empty()) {
    response.headers.emplace_back("Access-Control-Allow-Private-Network", "true");
  }
  return response;
}

bool Cors::allows(std::string_view origin) const {
  return !origin.empty() && std::ranges::any_of(origins_, [&](const std::string& allowed) {
    return allowed == "*" || allowed == origin;
  });
}

}  // namespace ternd::http
