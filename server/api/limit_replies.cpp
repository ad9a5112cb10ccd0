#include "server/api/limit_replies.h"

#include <cmath>

namespace ternd::api {
namespace {

// Rounds up, since a client that comes back early is refused again.
int64_t whole_units(double count) { return static_cast<int64_t>(std::ceil(count)); }

// As Go writes a duration: "20ms", "1.5s", "6m0s" or "2h0m5s".
std::string reset_text(double seconds) {
  const int64_t ms = whole_units(seconds * 1000);
  if (ms > 0 && ms < 1000) return fmt::format("{}ms", ms);
  std::string text;
  if (ms >= 3'600'000) text += fmt::format("{}h", ms / 3'600'000);
  if (ms >= 60'000) text += fmt::format("{}m", ms / 60'000 % 60);
  return text + fmt::format("{:g}s", static_cast<double>(ms % 60'000) / 1000);
}

void add_allowance(http::Headers& headers, const std::string& unit, const Allowance& left) {
  headers.emplace_back("x-ratelimit-limit-" + unit, std::to_string(left.limit));
  headers.emplace_back("x-ratelimit-remaining-" + unit, std::to_string(left.remaining));
  headers.emplace_back("x-ratelimit-reset-" + unit, reset_text(left.reset_seconds));
}

}  // namespace

http::Headers limit_headers(const Standing& standing) {
  http::Headers headers;
  if (standing.requests) add_allowance(headers, "requests", *standing.requests);
  if (standing.tokens) add_allowance(headers, "tokens", *standing.tokens);
  return headers;
}

ApiError limit_error(const LimitReached& reached) {
  http::Headers headers = limit_headers(reached.standing);
  headers.emplace_back("Retry-After", std::to_string(whole_units(reached.wait_seconds)));
  headers.emplace_back("retry-after-ms", std::to_string(whole_units(reached.wait_seconds * 1000)));
  const bool is_spent = reached.limit == Limit::kTokensPerDay;
  if (is_spent) headers.emplace_back("x-should-retry", "false");
  if (reached.limit == Limit::kQueue) {
    return ApiError(503, "queue_full", reached.what()).with_headers(std::move(headers));
  }
  return ApiError(429, is_spent ? "insufficient_quota" : "rate_limit_exceeded", reached.what())
      .with_headers(std::move(headers));
}

}  // namespace ternd::api
