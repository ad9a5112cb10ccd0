#pragma once

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <functional>

#include "server/http/connection_limiter.h"
#include "server/http/cors.h"
#include "server/http/handler.h"
#include "server/http/limits.h"
#include "server/http/quota.h"
#include "server/http/tls.h"
#include "server/http/workers.h"

namespace ternd::http {

// What a listener's connections share.
struct ConnectionContext {
  Handler& handler;
  const Limits limits;
  const Cors cors;
  const Tls* const tls;  // null for plain HTTP
  Workers& workers;
  ConnectionLimiter connections{limits.connections};
  Quota in_transit{limits.bytes_in_transit()};  // bodies, and replies that are whole but not sent
  std::atomic<bool> keeps_alive = true;
  std::atomic<int> open_requests = 0;  // each counts from its header to its reply's last byte
};

// The listener's handle on a connection. For the network thread only.
struct ConnectionControls {
  std::function<void()> close;
  Wake wake;
};

// Serves one request after another on the socket's executor, which has one thread. Borrows
// `context`. `on_end` is called on that thread, and never before this returns. A surplus connection
// is one beyond the limit. It gets one response, which is a refusal unless it needs no worker or is
// for monitoring.
ConnectionControls serve_connection(boost::asio::ip::tcp::socket socket, ConnectionContext& context,
                                    bool is_surplus, std::function<void()> on_end);

}  // namespace ternd::http
