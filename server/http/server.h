#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/served_model.h"

namespace ternd {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes a free one
  std::vector<std::string> cors_origins;
};

// Serves the HTTP API on threads of its own, from construction to destruction.
class Server {
 public:
  // Listens at once, and answers 503 until there is a model. Throws an Error if it cannot.
  explicit Server(const ServerOptions& options);
  ~Server();  // closes every connection

  int port() const;

  // Called once. `model` must outlive the Server.
  void serve(const ServedModel& model);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ternd
