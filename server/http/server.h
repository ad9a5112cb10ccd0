#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/served_model.h"

namespace ternd {

struct Accounts;

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes a free one
  std::optional<int> metrics_port;
  std::vector<std::string> cors_origins;
};

// Serves the HTTP API on threads of its own, from construction to destruction.
class Server {
 public:
  // Listens at once, and answers 503 until there is a model. Throws an Error if it cannot.
  // Keeps `accounts`.
  Server(const ServerOptions& options, Accounts& accounts);
  ~Server();  // closes every connection

  int port() const;
  std::optional<int> metrics_port() const;

  // Called once. `model` must outlive the Server.
  void serve(const ServedModel& model);

  // For the metrics, after the tenants were read again. Not before `serve`.
  void count_reload(bool succeeded);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ternd
