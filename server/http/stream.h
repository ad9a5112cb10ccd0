#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <functional>
#include <memory>
#include <string_view>

#include "server/http/handler.h"
#include "server/http/tls.h"

namespace ternd::http {

// Unwinds the coroutine of a connection that can carry nothing more.
struct Disconnected {};

// One connection's socket, with or without TLS. Every wait has a deadline, and throws Disconnected
// once the stream is closed. For the network thread only.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  template <typename T>
  using Task = boost::asio::awaitable<T>;
  using ErrorCode = boost::system::error_code;

  // `tls` is null for plain HTTP.
  Stream(boost::asio::ip::tcp::socket socket, const Tls* tls, size_t header_limit);

  boost::asio::any_io_executor executor() { return socket_.get_executor(); }
  void close();

  // Waits for a request's first byte, and holds no buffer meanwhile. Gives false if the client
  // leaves or the deadline passes. Throws a Refusal for plain HTTP on a port that has TLS.
  Task<bool> wait_for_request(Clock::time_point deadline);

  // Reads until the parser has made some progress. Gives `timed_out` after the deadline.
  Task<ErrorCode> read_some(boost::beast::http::basic_parser<true>& parser,
                            Clock::time_point deadline);

  // Throws Disconnected if the client takes no byte for as long as `patience`.
  Task<void> write(std::string_view bytes, Clock::duration patience);

  // Calls `on_gone` if the client leaves. Only a read shows that, so this keeps one pending, and
  // `stop_watching` must precede any other read. What arrives is kept as the next request.
  void start_watching(std::function<void()> on_gone);
  Task<void> stop_watching();

  // Whether more arrived during a watch than could be kept. No further request can then be read.
  bool has_dropped_input() const { return has_dropped_input_; }

  // Ends the output, and discards input until the client closes, falls silent or `longest` passes.
  // Closing with unread input would reset the connection, and the client might lose its reply.
  Task<void> finish(Clock::duration longest);

 private:
  using TlsStream = boost::asio::ssl::stream<boost::asio::ip::tcp::socket&>;

  bool skip_empty_lines();
  Task<ErrorCode> receive(Clock::time_point deadline);
  Task<ErrorCode> wait_without_buffers(Clock::time_point deadline);
  Task<ErrorCode> resume_tls(Clock::time_point deadline);
  void read_ahead();
  void cancel_at(Clock::time_point deadline);
  ErrorCode end_wait(ErrorCode error);

  // Starts an operation on the TLS stream if there is one, and otherwise on the socket.
  template <typename Start>
  auto on_top_layer(Start start) {
    return tls_ ? start(*tls_) : start(socket_);
  }

  boost::asio::ip::tcp::socket socket_;
  TlsSession session_;              // null for plain HTTP
  std::unique_ptr<TlsStream> tls_;  // has 68 KiB of buffers, so an idle connection has none
  boost::beast::flat_buffer buffer_;
  boost::asio::steady_timer deadline_{socket_.get_executor()};
  std::function<void()> on_gone_;  // set while watching
  bool is_reading_ahead_ = false;
  bool has_dropped_input_ = false;
};

}  // namespace ternd::http
