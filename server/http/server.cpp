#include "server/http/server.h"

#include "kernels/check.h"
#include "server/api/router.h"
#include "server/http/listener.h"

namespace ternd {

struct Server::Parts {
  Parts(const ServerOptions& options, Accounts& kept)
      : accounts(kept),
        listener(options.host, options.port, http::Limits(), router,
                 http::Cors(options.cors_origins)) {
    if (options.metrics_port) {
      metrics_listener.emplace(options.host, *options.metrics_port, http::Limits(), metrics_router);
    }
  }

  Accounts& accounts;
  std::optional<api::Service> service;
  std::atomic<api::Service*> published = nullptr;  // the service, once other threads may use it
  api::Router router{api::Router::Port::kMain, accounts.directory, published};
  api::Router metrics_router{api::Router::Port::kMetrics, accounts.directory, published};
  // These call the routers, so they go first.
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

void Server::serve(const ServedModel& model) {
  TERND_CHECK(!parts_->service);
  parts_->published = &parts_->service.emplace(model, parts_->accounts);
}

void Server::count_reload(bool succeeded) {
  parts_->service.value().metrics.count_reload(succeeded);
}

}  // namespace ternd
