#include "server/http/server.h"

#include "server/api/router.h"
#include "server/http/listener.h"

namespace ternd {

struct Server::Parts {
  explicit Parts(const ServerOptions& options)
      : listener(options.host, options.port, http::Limits(), router,
                 http::Cors(options.cors_origins)) {}

  api::Router router;
  http::Listener listener;  // calls the router, so it goes first
};

Server::Server(const ServerOptions& options) : parts_(std::make_unique<Parts>(options)) {}

Server::~Server() = default;

int Server::port() const { return parts_->listener.port(); }

void Server::serve(const ServedModel& model) { parts_->router.serve(model); }

}  // namespace ternd
