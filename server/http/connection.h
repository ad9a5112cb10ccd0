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
  Seats seats{limits.connections};
  Quota in_transit{limits.bytes_in_transit()};  // bodies, and replies that are whole but not sent
  std::atomic<bool> keeps_alive = true;
  std::atomic<int> open_requests = 0;  // from before they are routed to their reply's last byte
};

// On the network thread only.
struct ConnectionControls {
  std::function<void()> close;
  Wake wake;
};

// Serves one request after another on the socket's executor, which has one thread. Keeps `context`.
// `on_end` is called on that thread, and never before this returns. A connection that `is_surplus`
// gets one response, which is a refusal unless it needs no worker or is for monitoring.
ConnectionControls serve_connection(boost::asio::ip::tcp::socket socket, ConnectionContext& context,
                                    bool is_surplus, std::function<void()> on_end);

}  // namespace ternd::http
