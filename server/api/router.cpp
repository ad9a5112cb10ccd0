#include "server/api/router.h"

#include <spdlog/spdlog.h>

#include "server/api/meter.h"
#include "server/api/request_body.h"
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

ApiError no_route(const std::string& path) {
  std::string message = fmt::format("There is no route {}.", path);
  if (const Route* meant = find_route_at_end(path); meant != nullptr && !find_route(path)) {
    message +=
        fmt::format(" Is /v1{} meant? A base URL ends with the port, or with /v1.", meant->path);
  }
  return ApiError(404, "not_found", message);
}

// Gives about how much memory the body will take once it is parsed.
size_t weigh_body(std::string_view body, const RequestLimits& limits) {
  constexpr size_t kBytesPerValue = 32;
  // Windows PowerShell writes files in UTF-16.
  if (body.starts_with("\xFF\xFE") || body.starts_with("\xFE\xFF")) {
    throw ApiError(400, "invalid_json", "The body is in UTF-16, but JSON must be in UTF-8.");
  }
  const int64_t values = count_json_values(body);
  if (values <= limits.json_values) return body.size() + values * kBytesPerValue;
  throw ApiError(413, "request_too_large",
                 fmt::format("The body has more than {} values, with each object or array counted "
                             "as {} (limits.json_values).",
                             limits.json_values, kValuesPerContainer));
}

// Runs before the body is read, so that a tenant that would be refused anyway need not send it.
void check_tenant_limits(const http::RequestHead& head, const Caller& caller, Service& service) {
  const boost::json::value no_body;
  const http::Wake no_wake;
  Meter::check({head, caller, Field(no_body), service, no_wake}, 1);
}

}  // namespace

std::variant<http::Response, http::BodyHandler> Router::route(const http::RequestHead& head) {
  Visit visit{head, find_route(head.path)};
  try {
    authorize(visit);
    const Route* found = visit.route;
    if (found == nullptr || (port_ == Port::kMetrics && !found->is_monitoring)) {
      throw no_route(head.path);
    }
    check_method(*found, head);
    if (found->get_file != nullptr) return found->get_file(head);
    Service& loaded = service();
    if (!found->is_monitoring) loaded.check_open();
    if (found->generates) check_tenant_limits(head, visit.caller.value(), loaded);
    if (found->get == nullptr || found->is_slow) return body_handler(visit);
    http::Response response = found->get(loaded);
    log(visit, "ok", {});
    return response;
  } catch (const ApiError& error) {
    return reject(visit, error);
  }
}

http::Response Router::refuse(const http::Refusal& refusal, const http::RequestHead& head) {
  return reject({head, find_route(head.path)},
                ApiError(refusal.status, refusal.code, refusal.reason));
}

void Router::authorize(Visit& visit) const {
  const Access access = visit.route != nullptr ? visit.route->access : Access::kTenant;
  const bool is_health = access == Access::kAnyone && visit.route->is_monitoring;
  if (port_ == Port::kMetrics || is_health) return;
  std::optional<Caller> caller = directory_.identify(visit.head);
  if (caller && caller->key_id.empty()) sites_.check(visit.head);
  if (access == Access::kAnyone) return;
  visit.caller = std::move(caller);
  if (!visit.caller) {
    std::string message =
        "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' or "
        "'x-api-key: KEY'.";
    if (directory_.size() == 0) {
      message += " Clients that are not on loopback need one; the server's log says where it is.";
    }
    throw ApiError(401, "invalid_api_key", message).with_headers({{"WWW-Authenticate", "Bearer"}});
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

http::BodyHandler Router::body_handler(const Visit& visit) const {
  const Route* found = visit.route;
  return {.owner = found->is_monitoring ? std::string(http::kMonitoring)
                                        : visit.caller.value().tenant->name,
          .run =
              [this, head = visit.head, found](std::string_view body, const http::Wake& wake,
                                               const std::stop_token& gone) {
                return work({head, found}, body, wake, gone);
              },
          .has_other_owners = directory_.size() > 1};
}

http::Reply Router::work(Visit visit, std::string_view body, const http::Wake& wake,
                         const std::stop_token& gone) const {
  try {
    authorize(visit);  // again, since a body can be slow enough to outlast its key
    Service& loaded = service();
    http::Reply reply;
    if (visit.route->post != nullptr) {
      const size_t bytes = weigh_body(body, loaded.limits);
      const boost::json::value root = parse_body(body, loaded.limits.json_depth);
      check_client_is_there(gone);
      reply = visit.route->post({visit.head, visit.caller.value(),
                                 Field(root, loaded.limits.json_depth), loaded, wake, bytes, gone});
    } else if (visit.route->get != nullptr) {
      reply = visit.route->get(loaded);
    } else {
      reply = visit.route->get_on_worker(visit.head, visit.caller.value(), loaded);
    }
    // The other kinds of reply are completions, which write their own lines when they end.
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
