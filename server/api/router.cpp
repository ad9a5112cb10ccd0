#include "server/api/router.h"

#include <spdlog/spdlog.h>

#include "kernels/check.h"
#include "server/api/anthropic/errors.h"

namespace ternd::api {
namespace {

struct Route {
  std::string_view path;  // without /v1; one that ends in a slash takes anything after it
  http::Response (*get)(Service&) = nullptr;
  http::Reply (*post)(const Post&) = nullptr;
  ErrorForm errors = error_json;
};

constexpr Route kRoutes[] = {
    {.path = "/health", .get = get_health},
    {.path = "/metrics", .get = get_metrics},
    {.path = "/models", .get = get_models},
    {.path = "/models/", .get = get_model},
    {.path = "/chat/completions", .post = post_chat_completions},
    {.path = "/completions", .post = post_completions},
    {.path = "/fim/completions", .post = post_fim_completions},
    {.path = "/responses", .post = post_responses},
    {.path = "/messages", .post = post_messages, .errors = anthropic::error_json},
    {.path = "/messages/count_tokens", .post = post_count_tokens, .errors = anthropic::error_json},
    {.path = "/infill", .post = post_infill},
    {.path = "/props", .get = get_props},
    {.path = "/tokenize", .post = post_tokenize},
    {.path = "/detokenize", .post = post_detokenize},
    {.path = "/apply-template", .post = post_apply_template},
};

const Route& find_route(std::string_view full_path) {
  std::string_view path = full_path;
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  if (path.ends_with('/')) path.remove_suffix(1);
  for (const Route& route : kRoutes) {
    if (route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path) return route;
  }
  throw ApiError(404, "not_found", fmt::format("There is no route {}.", full_path));
}

std::string_view transport_error_code(int status) {
  switch (status) {
    case 408: return "request_timeout";
    case 413:
    case 431: return "request_too_large";
    default: return "invalid_http";
  }
}

}  // namespace

void Router::serve(const ServedModel& model) {
  TERND_CHECK(!owned_service_);
  owned_service_ = std::make_unique<Service>(model);
  service_ = owned_service_.get();
}

std::variant<http::Response, http::BodyHandler> Router::route(const http::RequestHead& head) {
  try {
    const Route& found = find_route(head.path);
    if (found.post != nullptr && head.method == "POST") return body_handler(found.post, head);
    if (found.get != nullptr && (head.method == "GET" || head.method == "HEAD")) {
      return found.get(service());
    }
    const std::string allowed = found.post != nullptr ? "POST" : "GET, HEAD";
    http::Response response = reject(
        ApiError(405, "method_not_allowed", fmt::format("{} takes {}.", head.path, allowed)));
    response.headers.emplace_back("Allow", allowed);
    return response;
  } catch (const ApiError& error) {
    return reject(error);
  }
}

http::Response Router::refuse(int status, std::string_view reason, std::string_view /*path*/) {
  return reject(ApiError(status, std::string(transport_error_code(status)), std::string(reason)));
}

Service& Router::service() const {
  Service* loaded = service_;
  if (loaded == nullptr) throw ApiError(503, "model_loading", "The model is loading.");
  return *loaded;
}

http::BodyHandler Router::body_handler(http::Reply (*post)(const Post&),
                                       const http::RequestHead& head) {
  Service& loaded = service();
  return [this, post, head, &loaded](std::string_view body, const http::Wake& wake) -> http::Reply {
    try {
      const boost::json::value root = parse_body(body);
      const Caller caller{std::make_shared<Tenant>(Tenant{.name = std::string(kDefaultTenant)})};
      return post({head, caller, Field(root), loaded, wake});
    } catch (const ApiError& error) {
      // The message may quote the request, so it stays out of the log.
      spdlog::info("request id={} path={} outcome=refused code={}", head.id, head.path,
                   error.code());
      return reject(error);
    } catch (const Error& error) {
      return reject(ApiError(400, "invalid_value", error.what()));
    } catch (const std::exception& error) {
      spdlog::error("request {} failed: {}", head.id, error.what());
      return reject(ApiError(500, "internal_error", "The server failed; its log has the cause."));
    }
  };
}

http::Response Router::reject(const ApiError& error) const {
  if (Service* loaded = service_) loaded->metrics.count_error(error.status());
  return error_response(error);
}

}  // namespace ternd::api
