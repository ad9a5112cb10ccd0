#pragma once

#include <atomic>
#include <optional>

#include "server/api/route_table.h"
#include "server/api/service.h"
#include "server/api/site_check.h"
#include "server/http/handler.h"

namespace ternd::api {

// Checks each request's key, finds its route, and turns what it throws into an error response.
class Router final : public http::Handler {
 public:
  // The metrics port has only the routes for monitoring, and needs no key.
  enum class Port { kMain, kMetrics };

  // Borrows `directory` and `service`. While `service` is null, every route answers 503.
  Router(Port port, const Directory& directory, const std::atomic<Service*>& service,
         SiteCheck sites = SiteCheck())
      : port_(port), directory_(directory), service_(service), sites_(std::move(sites)) {}

  std::variant<http::Response, http::BodyHandler> route(const http::RequestHead& head) override;
  http::Response refuse(const http::Refusal& refusal, const http::RequestHead& head) override;

 private:
  // What is known of a request so far.
  struct Visit {
    const http::RequestHead& head;
    const Route* route = nullptr;
    std::optional<Caller> caller;
  };

  void authorize(Visit& visit) const;
  Service& service() const;
  http::BodyHandler body_handler(const Visit& visit) const;
  http::Reply work(Visit visit, std::string_view body, const http::Wake& wake,
                   const std::stop_token& gone) const;
  http::Response reject(const Visit& visit, const ApiError& error) const;
  static void log(const Visit& visit, std::string_view outcome, const boost::json::object& details,
                  bool is_denied = false);

  Port port_;
  const Directory& directory_;
  const std::atomic<Service*>& service_;
  SiteCheck sites_;
};

}  // namespace ternd::api
