#include "server/http/listener.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>
#include <unordered_map>

#include "engine/base/error.h"
#include "server/base/process.h"
#include "server/http/addresses.h"
#include "server/http/connection.h"

namespace ternd::http {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kAcceptRetryDelay = std::chrono::milliseconds(100);

tcp::acceptor listen_on(asio::io_context& network, const std::string& host, int port) {
  try {
    const auto entries = tcp::resolver(network).resolve(host, std::to_string(port));
    // Clients of a name such as localhost all try IPv4, and only some IPv6.
    const auto ipv4 = std::find_if(entries.begin(), entries.end(), [](const auto& entry) {
      return entry.endpoint().address().is_v4();
    });
    const tcp::endpoint address = (ipv4 != entries.end() ? ipv4 : entries.begin())->endpoint();
    tcp::acceptor acceptor(network, address.protocol());
    claim_port_alone(acceptor.native_handle());
    acceptor.bind(address);
    acceptor.listen();
    return acceptor;
  } catch (const boost::system::system_error& error) {
    // Windows' words for this do not say it plainly.
    const bool is_taken = error.code() == asio::error::address_in_use;
    fail("cannot listen on {} port {}: {}", host, port,
         is_taken ? "Address already in use" : error.code().message());
  }
}

}  // namespace

class Listener::Loop {
 public:
  Loop(const std::string& host, int port, const Limits& limits, Handler& handler, const Cors& cors,
       const Tls* tls)
      : acceptor_(listen_on(network_, host, port)),
        port_(acceptor_.local_endpoint().port()),
        is_local_(is_loopback(acceptor_.local_endpoint().address())),
        context_{handler, limits, cors, tls, workers_} {
    accept();
    thread_ = std::thread([this] { network_.run(); });
  }

  // The network thread runs until each coroutine has unwound, so no reply outlives it.
  ~Loop() {
    asio::post(network_, [this] {
      acceptor_.close();
      retry_.cancel();
      for (const auto& [number, connection] : connections_) connection.close();
    });
    thread_.join();
  }

  int port() const { return port_; }
  bool is_local() const { return is_local_; }
  ConnectionContext& context() { return context_; }

  void wake_replies() {
    asio::post(network_, [this] {
      for (const auto& [number, connection] : connections_) connection.wake();
    });
  }

  double silent_seconds() {
    const auto now = std::chrono::steady_clock::now();
    if (has_answered_.exchange(false)) {
      asked_at_ = now;
      asio::post(network_, [this] { has_answered_ = true; });
    }
    return std::chrono::duration<double>(now - asked_at_).count();
  }

 private:
  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (!acceptor_.is_open()) return;
      if (error) return accept_later(error);
      failing_ = false;
      serve(std::move(socket));
      accept();
    });
  }

  // If even the surplus connections are used up, the socket is closed unanswered.
  void serve(tcp::socket socket) {
    const bool is_surplus = !context_.connections.make_room();
    if (is_surplus && surplus_ == kSurplusConnections) return;
    const uint64_t number = accepted_++;
    const int surplus = is_surplus ? 1 : 0;
    surplus_ += surplus;
    connections_[number] = serve_connection(std::move(socket), context_, is_surplus, [=, this] {
      connections_.erase(number);
      surplus_ -= surplus;
    });
  }

  // When descriptors or memory run out, the client stays in the backlog, so an immediate retry
  // would spin.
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
  bool is_local_;
  asio::steady_timer retry_{network_};
  Workers workers_;
  ConnectionContext context_;
  std::unordered_map<uint64_t, ConnectionControls> connections_;
  int surplus_ = 0;  // how many of `connections_` are beyond the limit
  uint64_t accepted_ = 0;
  bool failing_ = false;
  std::atomic<bool> has_answered_ = true;
  std::chrono::steady_clock::time_point asked_at_;
  std::thread thread_;
};

Listener::Listener(const std::string& host, int port, const Limits& limits, Handler& handler,
                   const Cors& cors, const Tls* tls)
    : loop_(std::make_unique<Loop>(host, port, limits, handler, cors, tls)) {}

Listener::~Listener() = default;

int Listener::port() const { return loop_->port(); }

bool Listener::is_local() const { return loop_->is_local(); }

void Listener::end_keep_alive() { loop_->context().keeps_alive = false; }

int Listener::open_requests() const { return loop_->context().open_requests; }

void Listener::wake_replies() { loop_->wake_replies(); }

double Listener::silent_seconds() { return loop_->silent_seconds(); }

}  // namespace ternd::http
