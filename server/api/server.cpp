#include "server/api/server.h"

#include <algorithm>

#include "kernels/check.h"
#include "server/api/router.h"
#include "server/http/listener.h"

namespace ternd {

namespace {

// Scrapers and probes are few, and must not use up the main port's descriptors.
constexpr http::Limits kMetricsPortLimits{.connections = 64};

}  // namespace

struct Server::Parts {
  Parts(const ServerOptions& given, Accounts& kept)
      : options(given),
        accounts(kept),
        tls(options.tls.are_given() ? std::make_unique<http::Tls>(options.tls) : nullptr),
        listener(options.host, options.port, options.http_limits, router,
                 http::Cors(options.cors_origins), tls.get()) {
    if (options.metrics_port) {
      metrics_listener.emplace(options.host, *options.metrics_port, kMetricsPortLimits,
                               metrics_router);
    }
  }

  const ServerOptions options;
  Accounts& accounts;
  const std::unique_ptr<http::Tls> tls;
  std::optional<api::Service> service;
  std::atomic<api::Service*> published = nullptr;  // the service, once other threads may use it
  api::Router router{api::Router::Port::kMain, accounts.directory, published, options};
  api::Router metrics_router{api::Router::Port::kMetrics, accounts.directory, published, options};
  // The listeners call the routers, so they are destroyed first.
  http::Listener listener;
  std::optional<http::Listener> metrics_listener;
};

Server::Server(const ServerOptions& options, Accounts& accounts)
    : parts_(std::make_unique<Parts>(options, accounts)) {}

Server::~Server() = default;

int Server::port() const { return parts_->listener.port(); }

std::optional<int> Server::metrics_port() const {
  const auto& listener = parts_->metrics_listener;
  return listener ? std::optional(listener->port()) : std::nullopt;
}

bool Server::is_local() const { return parts_->listener.is_local(); }

void Server::serve(ModelRegistry& models, const MetricAliases& also_as, const DiskTier* disk) {
  TERND_CHECK(!parts_->service);
  parts_->service.emplace(models, parts_->accounts, parts_->options, also_as).metrics.watch(disk);
  parts_->published = &*parts_->service;
}

void Server::reload_certificate() {
  if (parts_->tls) parts_->tls->reload();
}

void Server::count_reload(bool succeeded) {
  parts_->service.value().metrics.count_reload(succeeded);
}

// Keep-alive ends first, so that no refusal leaves its connection open.
void Server::stop_admission() {
  parts_->listener.end_keep_alive();
  parts_->service.value().phase = api::Service::Phase::kDraining;
}

void Server::abort_requests() {
  parts_->service.value().phase = api::Service::Phase::kAborting;
  parts_->listener.wake_replies();
}

int Server::open_requests() const { return parts_->listener.open_requests(); }

double Server::network_silent_seconds() {
  auto& metrics = parts_->metrics_listener;
  return std::max(parts_->listener.silent_seconds(), metrics ? metrics->silent_seconds() : 0.0);
}

}  // namespace ternd
