#pragma once

// server/http speaks HTTP/1.1 and TLS, and shares connections, memory and worker threads among the
// owners of requests. It knows no routes: those are behind the Handler of handler.h.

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
  // Port 0 takes a free one. Borrows `handler`, and `tls` if there is one. Throws an Error if it
  // cannot listen.
  Listener(const std::string& host, int port, const Limits& limits, Handler& handler,
           const Cors& cors = {}, const Tls* tls = nullptr);
  ~Listener();  // closes every connection and destroys its reply

  int port() const;
  bool is_local() const;  // it listens on a loopback address

  // From now on each response closes its connection.
  void end_keep_alive();

  // Counts the requests whose header has been read, and whose reply is not yet written to its end.
  int open_requests() const;

  // Makes each connection poll its unfinished reply again.
  void wake_replies();

  // Gives the network thread a trifle to do, and says how long it has left an earlier one undone.
  // Only one thread may call it.
  double silent_seconds();

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace ternd::http
