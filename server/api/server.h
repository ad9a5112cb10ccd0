#pragma once

// server/api turns HTTP requests into work for the engine, and its tokens into replies. The Server
// owns the listeners, route_table.cpp lists the routes, and each dialect has a folder.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/base/request_limits.h"
#include "server/http/limits.h"
#include "server/http/tls.h"
#include "server/metrics/options.h"

namespace ternd {

struct Accounts;
class DiskTier;
class ModelRegistry;

struct ServerOptions {
  std::string host = "127.0.0.1";
  int port = 8080;  // 0 takes a free one
  std::optional<int> metrics_port;
  std::string api_prefix;  // a path such as /llm, under which the main port's routes lie
  bool has_page = true;
  bool has_slots_route = true;
  std::vector<std::string> cors_origins;
  std::vector<std::string> allowed_hosts;
  bool is_open = false;  // with no tenants, other machines need no key either
  http::TlsFiles tls;    // the metrics port never has TLS
  http::Limits http_limits;
  RequestLimits limits;
  double drain_seconds = 60;
  double stuck_seconds = 120;  // without progress, after which the engine counts as stuck
};

// Serves the HTTP API on threads of its own, from construction to destruction.
class Server {
 public:
  // Listens at once, and answers 503 until `serve`. Throws an Error if it cannot.
  // Borrows `accounts`.
  Server(const ServerOptions& options, Accounts& accounts);
  ~Server();  // closes every connection

  int port() const;
  std::optional<int> metrics_port() const;
  bool is_local() const;  // it listens on a loopback address

  // Called once. `models` and `disk` must outlive the Server. The methods below may only follow it.
  void serve(ModelRegistry& models, const MetricAliases& also_as = {},
             const DiskTier* disk = nullptr);

  // Reads the certificate's files again. Throws an Error, and then keeps the old one.
  void reload_certificate();

  // Counts a reload of the settings in the metrics.
  void count_reload(bool succeeded);

  // From now on, /health and every new request get a 503, and each reply closes its connection.
  void stop_admission();

  // Ends each unfinished completion with an error. It may only follow `stop_admission`.
  void abort_requests();

  // Counts the requests whose reply is not yet written to its end.
  int open_requests() const;

  // How long a network thread has been unresponsive, as far as earlier calls show. Only one thread
  // may call it.
  double network_silent_seconds();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace ternd
