#include "server/api/router.h"

#include <spdlog/spdlog.h>

#include "engine/base/values.h"
#include "server/api/meter.h"
#include "server/api/query.h"
#include "server/api/request_body.h"
#include "server/api/request_log.h"

namespace ternd::api {
namespace {

std::string plain_prefix(std::string_view given) {
  std::string prefix;
  for (const std::string_view part : split_list(given, '/')) {
    if (!part.empty()) prefix.append("/") += part;
  }
  return prefix;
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

}  // namespace

Router::Router(Port port, const Directory& directory, const std::atomic<Service*>& service,
               const ServerOptions& options)
    : port_(port),
      directory_(directory),
      service_(service),
      sites_(options),
      prefix_(plain_prefix(options.api_prefix)),
      has_page_(options.has_page) {}

std::variant<http::Response, http::BodyHandler> Router::route(const http::RequestHead& head) {
  const RouteMatch found = match(head);
  Visit visit{head, found.route};
  try {
    authorize(visit);
    check_route(found, head);
    const Route& route = *found.route;
    if (route.get_file != nullptr) return page_file(found, head);
    Service& loaded = service();
    if (!route.is_monitoring) loaded.check_open();
    // A tenant that would be refused anyway need not send its body.
    if (route.is_metered) Meter::check(loaded, *visit.caller.tenant, 1);
    if (!route.is_quick) return body_handler(visit);
    http::Response response = route.answer(call_of(visit, parse_query(head.query)));
    log(visit, "ok", {});
    return response;
  } catch (const ApiError& error) {
    return reject(visit, error);
  }
}

http::Response Router::refuse(const http::Refusal& refusal, const http::RequestHead& head) {
  return reject({head, match(head).route}, ApiError(refusal.status, refusal.code, refusal.reason));
}

http::Headers Router::headers(const http::RequestHead& head) const {
  const Route* route = match(head).route;
  if (route == nullptr || route->id_header.empty()) return {};
  return {{std::string(route->id_header), head.id}};
}

// Gives nothing for a path outside the prefix.
std::optional<std::string_view> Router::inner_path(std::string_view path) const {
  if (!path.starts_with(prefix_)) return std::nullopt;
  path.remove_prefix(prefix_.size());
  if (!prefix_.empty() && !path.empty() && !path.starts_with('/')) return std::nullopt;
  return path;
}

// Probes and scrapers need not know of the prefix.
RouteMatch Router::match(const http::RequestHead& head) const {
  const std::optional<std::string_view> inner = inner_path(head.path);
  const RouteMatch found = find_route(head.method, inner.value_or(head.path));
  if (inner && port_ == Port::kMain) return found;
  return found.route != nullptr && found.route->is_monitoring ? found : RouteMatch();
}

void Router::check_route(const RouteMatch& found, const http::RequestHead& head) const {
  if (found.has_method) return;
  const std::optional<std::string_view> inner = inner_path(head.path);
  if (found.route != nullptr) {
    const std::string allowed = allowed_methods(inner.value_or(head.path));
    throw ApiError(405, "method_not_allowed", fmt::format("{} takes {}.", head.path, allowed))
        .with_headers({{"Allow", allowed}});
  }
  std::string message = fmt::format("There is no route {}.", head.path);
  const Route* meant = find_route_at_end(head.path);
  if (port_ == Port::kMain && !inner) {
    message += fmt::format(" This server's routes start with {}.", prefix_);
  } else if (port_ == Port::kMain && meant != nullptr) {
    message += fmt::format(" Is {}/v1{} meant? A base URL ends with {}, or with /v1.", prefix_,
                           meant->path, prefix_.empty() ? "the port" : prefix_);
  }
  throw ApiError(404, "not_found", message);
}

http::Response Router::page_file(const RouteMatch& found, const http::RequestHead& head) const {
  if (!has_page_) throw ApiError(404, "not_found", "The page is turned off (--no-webui).");
  // The page's links are relative, so its own address must end in a slash.
  if (!prefix_.empty() && head.path == prefix_) {
    return {.status = 307, .content_type = "text/plain", .headers = {{"Location", prefix_ + "/"}}};
  }
  return found.route->get_file(found.rest);
}

Call Router::call_of(const Visit& visit, const boost::json::value& root) const {
  Service& loaded = service();
  return {visit.head, visit.caller, Field(root, loaded.limits.json_depth), loaded,
          unescape_path(match(visit.head).rest)};
}

void Router::authorize(Visit& visit) const {
  const Access access = visit.route != nullptr ? visit.route->access : Access::kTenant;
  const bool is_health = access == Access::kAnyone && visit.route->is_monitoring;
  if (port_ == Port::kMetrics || is_health) return;
  std::optional<Caller> caller = directory_.identify(visit.head);
  if (caller && caller->key_id.empty()) sites_.check(visit.head);
  if (access == Access::kAnyone) return;
  visit.caller = caller.value_or(Caller());
  if (!caller) {
    std::string message =
        "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' or "
        "'x-api-key: KEY'.";
    if (directory_.size() == 0) {
      message += " Clients that are not on loopback need one; the server's log says where it is.";
    }
    throw ApiError(401, "invalid_api_key", message).with_headers({{"WWW-Authenticate", "Bearer"}});
  }
  if (access == Access::kAdmin && !caller->tenant->admin) {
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
  return {
      .owner = found->is_monitoring ? std::string(http::kMonitoring) : visit.caller.tenant->name,
      .run =
          [this, head = visit.head, found](std::string_view body, const http::Wake& wake,
                                           const std::stop_token& gone) {
            return work({head, found}, body, wake, gone);
          },
      .has_other_owners = directory_.size() > 1};
}

http::Reply Router::work(Visit visit, std::string_view body, const http::Wake& wake,
                         const std::stop_token& gone) const {
  return guard(visit, [&]() -> http::Reply {
    authorize(visit);  // again, since a body can be slow enough to outlast its key
    Service& loaded = service();
    Input input;
    if (visit.route->method == Method::kPost) {
      input.bytes = weigh_body(body, loaded.limits);
      input.root = parse_body(body, loaded.limits.json_depth);
      check_client_is_there(gone);
    } else {
      input.root = parse_query(visit.head.query);
    }
    const Call call = call_of(visit, input.root);
    if (visit.route->answer != nullptr) return visit.route->answer(call);
    if (const auto answer_first = visit.route->answer_first) {
      if (std::optional<http::Response> response = answer_first(call)) return std::move(*response);
    }
    ModelClaim claim = claim_model(visit.route->task, call, wake);
    if (ModelHandle model = claim.ticket.take()) {
      return serve(visit, input, std::move(model), wake, gone, 0);
    }
    return postpone(visit, std::move(input), std::move(claim), wake, gone);
  });
}

http::Reply Router::postpone(const Visit& visit, Input input, ModelClaim claim,
                             const http::Wake& wake, const std::stop_token& gone) const {
  const auto kept = std::make_shared<const Input>(std::move(input));
  const auto go_on = [this, head = visit.head, route = visit.route, kept, wake,
                      gone](const ModelWait& wait) {
    Visit resumed{.head = head, .route = route, .begun_stream = wait.begun_stream()};
    return guard(resumed, [&] {
      authorize(resumed);
      return serve(resumed, *kept, wait.model(), wake, gone, wait.seconds());
    });
  };
  return std::make_unique<ModelWait>(std::move(claim), call_of(visit, kept->root), kept->bytes,
                                     visit.route->stream, wake, go_on);
}

http::Reply Router::serve(const Visit& visit, const Input& input, ModelHandle model,
                          const http::Wake& wake, const std::stop_token& gone,
                          double load_seconds) const {
  const Call call = call_of(visit, input.root);
  check_loaded_model(*model, visit.route->task, call);
  return visit.route->serve({visit.head, visit.caller, call.body, call.service, wake,
                             std::move(model), input.bytes, gone, load_seconds});
}

http::Reply Router::guard(const Visit& visit, const std::function<http::Reply()>& work) const {
  try {
    http::Reply reply = work();
    // The other kinds of reply write their own lines when they end.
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
  boost::json::object details{{"code", error.code()}, {"status", error.status()}};
  if (is_denied) details["address"] = visit.head.address;
  // This tells an administrator who still holds a key that was withdrawn.
  const std::string key = error.status() == 401 ? presented_key_id(visit.head) : "";
  if (!key.empty()) details["key_id"] = key;
  log(visit, "refused", details, is_denied);
  if (Service* loaded = service_) loaded->metrics.count_error(error.status());
  if (visit.begun_stream != nullptr) {
    return {.status = error.status(), .body = visit.begun_stream->failure(error)};
  }
  return error_response(error, visit.route != nullptr ? visit.route->errors : error_json);
}

void Router::log(const Visit& visit, std::string_view outcome, const boost::json::object& details,
                 bool is_denied) {
  const bool is_routine = visit.route != nullptr &&
                          (visit.route->is_monitoring || visit.route->is_polled) && !is_denied;
  log_request(visit.head, visit.caller.tenant ? &visit.caller : nullptr, outcome, details,
              is_routine ? LogLevel::kDebug : LogLevel::kInfo);
}

}  // namespace ternd::api
