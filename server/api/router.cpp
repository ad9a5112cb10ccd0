#include "server/api/router.h"

#include <spdlog/spdlog.h>

#include "server/api/request_log.h"

namespace ternd::api {
namespace {

void check_method(const Route& route, const http::RequestHead& head) {
  const bool is_get = head.method == "GET" || head.method == "HEAD";
  if (route.post != nullptr ? head.method == "POST" : is_get) return;
  const std::string allowed = route.post != nullptr ? "POST" : "GET, HEAD";
  throw ApiError(405, "method_not_allowed", fmt::format("{} takes {}.", head.path, allowed))
      .with_headers({{"Allow", allowed}});
}

std::string_view transport_error_code(int status) {
  switch (status) {
    case 408: return "request_timeout";
    case 413:
    case 431: return "request_too_large";
    case 503: return "too_many_connections";
    default: return "invalid_http";
  }
}

}  // namespace

std::variant<http::Response, http::BodyHandler> Router::route(const http::RequestHead& head) {
  Visit visit{head, find_route(head.path)};
  try {
    authorize(visit);
    const Route* found = visit.route;
    if (found == nullptr || (port_ == Port::kMetrics && !found->is_monitoring)) {
      throw ApiError(404, "not_found", fmt::format("There is no route {}.", head.path));
    }
    check_method(*found, head);
    if (found->get_file != nullptr) return found->get_file(head);
    Service& loaded = service();
    if (!found->is_monitoring) loaded.check_open();
    if (found->get == nullptr) {
      return http::BodyHandler{
          .owner = visit.caller.value().tenant->name,
          .run = [this, head, found](std::string_view body, const http::Wake& wake) {
            return work({head, found}, body, wake);
          }};
    }
    http::Response response = found->get(loaded);
    log(visit, "ok", {});
    return response;
  } catch (const ApiError& error) {
    return reject(visit, error);
  }
}

http::Response Router::refuse(int status, std::string_view reason, const http::RequestHead& head) {
  return reject({head, find_route(head.path)},
                ApiError(status, std::string(transport_error_code(status)), std::string(reason)));
}

void Router::authorize(Visit& visit) const {
  const Access access = visit.route != nullptr ? visit.route->access : Access::kTenant;
  if (port_ == Port::kMetrics || access == Access::kAnyone) return;
  visit.caller = directory_.identify(visit.head);
  if (!visit.caller) {
    throw ApiError(401, "invalid_api_key",
                   "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' or "
                   "'x-api-key: KEY'.")
        .with_headers({{"WWW-Authenticate", "Bearer"}});
  }
  if (access == Access::kAdmin && !visit.caller->tenant->admin) {
    throw ApiError(403, "admin_only", fmt::format("{} needs an admin's key.", visit.head.path));
  }
}

Service& Router::service() const {
  Service* loaded = service_;
  if (loaded == nullptr) throw ApiError(503, "model_loading", "The model is loading.");
  return *loaded;
}

http::Reply Router::work(Visit visit, std::string_view body, const http::Wake& wake) const {
  try {
    authorize(visit);  // again, since a body can be slow enough to outlast its key
    const Caller& caller = visit.caller.value();
    http::Reply reply;
    if (visit.route->post != nullptr) {
      const boost::json::value root = parse_body(body, service().limits.json_depth);
      reply = visit.route->post({visit.head, caller, Field(root), service(), wake});
    } else {
      reply = visit.route->get_on_worker(visit.head, caller, service());
    }
    // The other kinds are jobs, which write their lines when they end.
    if (std::holds_alternative<http::Response>(reply)) log(visit, "ok", {});
    return reply;
  } catch (const ApiError& error) {
    return reject(visit, error);
  } catch (const Error& error) {
    return reject(visit, ApiError(400, "invalid_value", error.what()));
  } catch (const std::exception& error) {
    spdlog::error("request {} failed: {}", visit.head.id, error.what());
    return reject(visit,
                  ApiError(500, "internal_error", "The server failed; its log has the cause."));
  }
}

http::Response Router::reject(const Visit& visit, const ApiError& error) const {
  // The message may quote the request, so it stays out of the log.
  const bool is_denied = error.status() == 401 || error.status() == 403;
  log(visit, "refused", {{"code", error.code()}, {"status", error.status()}}, is_denied);
  if (Service* loaded = service_) loaded->metrics.count_error(error.status());
  return error_response(error, visit.route != nullptr ? visit.route->errors : error_json);
}

void Router::log(const Visit& visit, std::string_view outcome, const boost::json::object& details,
                 bool is_denied) {
  const bool is_routine = visit.route != nullptr &&
                          (visit.route->is_monitoring || visit.route->is_polled) && !is_denied;
  log_request(visit.head, visit.caller ? &*visit.caller : nullptr, outcome, details,
              is_routine ? LogLevel::kDebug : LogLevel::kInfo);
}

}  // namespace ternd::api
