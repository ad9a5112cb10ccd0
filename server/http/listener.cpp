#include "server/http/listener.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <thread>
#include <unordered_map>

#include "engine/error.h"
#include "server/http/connection.h"

namespace ternd::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

// Enough that a few huge prompts do not hold up the small ones. They sleep most of the time.
constexpr int kWorkers = 4;
constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);

tcp::acceptor listen_on(asio::io_context& network, const std::string& host, int port) {
  try {
    const auto entries = tcp::resolver(network).resolve(host, std::to_string(port));
    // Clients of a name such as localhost all try IPv4, and only some IPv6.
    const auto ipv4 = std::find_if(entries.begin(), entries.end(), [](const auto& entry) {
      return entry.endpoint().address().is_v4();
    });
    return tcp::acceptor(network, (ipv4 != entries.end() ? ipv4 : entries.begin())->endpoint());
  } catch (const boost::system::system_error& error) {
    fail("cannot listen on {} port {}: {}", host, port, error.code().message());
  }
}

}  // namespace

class Listener::Loop {
 public:
  Loop(const std::string& host, int port, const Limits& limits, Handler& handler, const Cors& cors)
      : acceptor_(listen_on(network_, host, port)),
        port_(acceptor_.local_endpoint().port()),
        context_{handler, limits, cors, workers_.get_executor()} {
    accept();
    thread_ = std::thread([this] { network_.run(); });
  }

  // The network thread runs until each coroutine has unwound, so no reply outlives it.
  ~Loop() {
    asio::post(network_, [this] {
      acceptor_.close();
      retry_.cancel();
      for (const auto& [number, close] : connections_) close();
    });
    thread_.join();
    workers_.join();
  }

  int port() const { return port_; }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) return accept_later(error);
      failing_ = false;
      const uint64_t number = accepted_++;
      connections_[number] = serve_connection(std::move(socket), context_,
                                              [this, number] { connections_.erase(number); });
      accept();
    });
  }

  // Out of descriptors or memory, the client stays in the backlog and a retry at once would spin.
  void accept_later(error_code error) {
    if (!std::exchange(failing_, true)) {
      spdlog::warn("cannot accept connections for now: {}", error.message());
    }
    retry_.expires_after(kAcceptRetryDelay);
    retry_.async_wait([this](error_code) {
      if (acceptor_.is_open()) accept();
    });
  }

  asio::io_context network_{1};
  tcp::acceptor acceptor_;
  int port_;
  asio::steady_timer retry_{network_};
  asio::thread_pool workers_{kWorkers};
  ConnectionContext context_;
  std::unordered_map<uint64_t, CloseConnection> connections_;
  uint64_t accepted_ = 0;
  bool failing_ = false;
  std::thread thread_;
};

Listener::Listener(const std::string& host, int port, const Limits& limits, Handler& handler,
                   const Cors& cors)
    : loop_(std::make_unique<Loop>(host, port, limits, handler, cors)) {}

Listener::~Listener() = default;

int Listener::port() const { return loop_->port(); }

}  // namespace ternd::http
