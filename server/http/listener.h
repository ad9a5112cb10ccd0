#pragma once

#include <memory>
#include <string>

#include "server/http/cors.h"
#include "server/http/handler.h"
#include "server/http/limits.h"
#include "server/http/tls.h"

namespace ternd::http {

// Accepts connections and serves them on threads of its own, from construction to destruction.
class Listener {
 public:
  // Port 0 takes a free one. Keeps `handler`, and `tls` if there is one. Throws an Error if it
  // cannot listen.
  Listener(const std::string& host, int port, const Limits& limits, Handler& handler,
           const Cors& cors = {}, const Tls* tls = nullptr);
  ~Listener();  // closes every connection and destroys its reply

  int port() const;
  bool is_local() const;  // it listens on a loopback address

  // From now on each response closes its connection.
  void end_keep_alive();

  // Those that the handler has been asked about, and whose reply is not yet written to its end.
  int open_requests() const;

  // Has every unfinished reply looked at again.
  void wake_replies();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace ternd::http
