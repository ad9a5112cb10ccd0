#pragma once

#include <memory>
#include <string>

#include "server/http/cors.h"
#include "server/http/handler.h"
#include "server/http/limits.h"

namespace ternd::http {

// Accepts connections and serves them on threads of its own, from construction to destruction.
class Listener {
 public:
  // Port 0 takes a free one. Keeps `handler`. Throws an Error if it cannot listen.
  Listener(const std::string& host, int port, const Limits& limits, Handler& handler,
           const Cors& cors = {});
  ~Listener();  // closes every connection and destroys its reply

  int port() const;

 private:
  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace ternd::http
