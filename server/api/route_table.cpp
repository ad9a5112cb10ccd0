#include "server/api/route_table.h"

#include "server/api/anthropic/dialect.h"
#include "server/api/page_routes.h"
#include "server/api/routes.h"
#include "server/api/usage_route.h"

namespace ternd::api {
namespace {

constexpr Route kRoutes[] = {
    {.path = "/health", .get = get_health, .access = Access::kAnyone, .is_monitoring = true},
    {.path = "/metrics",
     .get = get_metrics,
     .access = Access::kAdmin,
     .is_monitoring = true,
     .is_slow = true},
    {.path = "", .get_file = get_page_file, .access = Access::kAnyone},
    {.path = "/web/", .get_file = get_page_file, .access = Access::kAnyone},
    {.path = "/status", .get_on_worker = get_status, .is_polled = true},
    {.path = "/usage", .get_on_worker = get_usage},
    {.path = "/models", .get = get_models},
    {.path = "/models/", .get = get_model},
    {.path = "/chat/completions", .post = post_chat_completions, .generates = true},
    {.path = "/completions", .post = post_completions, .generates = true},
    {.path = "/fim/completions", .post = post_fim_completions, .generates = true},
    {.path = "/responses", .post = post_responses, .generates = true},
    {.path = "/messages",
     .post = post_messages,
     .errors = anthropic::error_json,
     .generates = true},
    {.path = "/messages/count_tokens", .post = post_count_tokens, .errors = anthropic::error_json},
    {.path = "/infill", .post = post_infill, .generates = true},
    {.path = "/props", .get = get_props},
    {.path = "/tokenize", .post = post_tokenize},
    {.path = "/detokenize", .post = post_detokenize},
    {.path = "/apply-template", .post = post_apply_template},
};

}  // namespace

std::span<const Route> routes() { return kRoutes; }

const Route* find_route(std::string_view path) {
  // Anthropic's clients add /v1 to a base URL that may have it already.
  if (path.starts_with("/v1/v1/")) path.remove_prefix(3);
  if (path.starts_with("/v1/") || path == "/v1") path.remove_prefix(3);
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const Route& route : kRoutes) {
    const bool takes_rest = route.path.ends_with('/');
    if (takes_rest ? path.starts_with(route.path) : path == route.path) return &route;
  }
  return nullptr;
}

const Route* find_route_at_end(std::string_view path) {
  const Route* longest = nullptr;
  for (const Route& route : kRoutes) {
    const size_t to_beat = longest != nullptr ? longest->path.size() : 0;
    if (route.path.size() > to_beat && path.ends_with(route.path)) longest = &route;
  }
  return longest;
}

}  // namespace ternd::api
