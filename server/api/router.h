#pragma once

#include <atomic>
#include <functional>
#include <optional>

#include "server/api/model_wait.h"
#include "server/api/route_table.h"
#include "server/api/service.h"
#include "server/api/site_check.h"
#include "server/http/handler.h"

namespace ternd::api {

// Checks each request's key, finds its route and its model, and turns what the route throws into an
// error response.
class Router final : public http::Handler {
 public:
  // The metrics port has only the routes for monitoring, and needs no key.
  enum class Port { kMain, kMetrics };

  // Borrows `directory` and `service`. While `service` is null, every route answers 503.
  Router(Port port, const Directory& directory, const std::atomic<Service*>& service,
         const ServerOptions& options = {});

  std::variant<http::Response, http::BodyHandler> route(const http::RequestHead& head) override;
  http::Response refuse(const http::Refusal& refusal, const http::RequestHead& head) override;
  http::Headers headers(const http::RequestHead& head) const override;

 private:
  // What is known of a request so far.
  struct Visit {
    const http::RequestHead& head;
    const Route* route = nullptr;
    Caller caller;                             // has no tenant until it is known
    const StreamForm* begun_stream = nullptr;  // set if keep-alives have been sent
  };

  // A request's body or query, parsed.
  struct Input {
    boost::json::value root;
    size_t bytes = 0;  // about how much memory it takes
  };

  std::optional<std::string_view> inner_path(std::string_view path) const;
  RouteMatch match(const http::RequestHead& head) const;
  void check_route(const RouteMatch& found, const http::RequestHead& head) const;
  http::Response page_file(const RouteMatch& found, const http::RequestHead& head) const;
  Call call_of(const Visit& visit, const boost::json::value& root) const;
  void authorize(Visit& visit) const;
  Service& service() const;
  http::BodyHandler body_handler(const Visit& visit) const;
  http::Reply work(Visit visit, std::string_view body, const http::Wake& wake,
                   const std::stop_token& gone) const;
  http::Reply postpone(const Visit& visit, Input input, ModelClaim claim, const http::Wake& wake,
                       const std::stop_token& gone) const;
  http::Reply serve(const Visit& visit, const Input& input, ModelHandle model,
                    const http::Wake& wake, const std::stop_token& gone, double load_seconds) const;
  http::Reply guard(const Visit& visit, const std::function<http::Reply()>& work) const;
  http::Response reject(const Visit& visit, const ApiError& error) const;
  static void log(const Visit& visit, std::string_view outcome, const boost::json::object& details,
                  bool is_denied = false);

  Port port_;
  const Directory& directory_;
  const std::atomic<Service*>& service_;
  SiteCheck sites_;
  std::string prefix_;  // empty, or with a slash at its start and none at its end
  bool has_page_;
};

}  // namespace ternd::api
