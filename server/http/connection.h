#pragma once

#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>

#include "server/http/cors.h"
#include "server/http/handler.h"
#include "server/http/limits.h"

namespace ternd::http {

struct ConnectionContext {
  Handler& handler;
  Limits limits;
  Cors cors;
  boost::asio::any_io_executor workers;
};

// Ends a connection early. On the network thread only.
using CloseConnection = std::function<void()>;

// Serves one request after another on the socket's executor, which has one thread. Keeps `context`.
// `on_end` is called on that thread, and never before this returns.
CloseConnection serve_connection(boost::asio::ip::tcp::socket socket,
                                 const ConnectionContext& context, std::function<void()> on_end);

}  // namespace ternd::http
