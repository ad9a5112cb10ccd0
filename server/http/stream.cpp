#include "server/http/stream.h"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/read.hpp>
#include <utility>

namespace ternd::http {
namespace {

namespace asio = boost::asio;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kReadBytes = 16 << 10;
constexpr size_t kReadAheadBytes = 64 << 10;
// Windows ends a write only once all of it is taken, which would hide a slow reader's progress.
constexpr size_t kWriteBytes = 256 << 10;
constexpr auto kLinger = std::chrono::seconds(5);
constexpr auto kCancelInterval = std::chrono::milliseconds(10);

// Makes an operation awaitable, with its error stored instead of thrown.
auto into(error_code& error) { return asio::redirect_error(asio::use_awaitable, error); }

}  // namespace

Stream::Stream(tcp::socket socket, const Tls* tls, size_t header_limit)
    : socket_(std::move(socket)),
      session_(tls != nullptr ? tls->new_session() : TlsSession(nullptr, nullptr)),
      buffer_(header_limit + kReadAheadBytes + kReadBytes) {
  error_code ignored;
  socket_.set_option(tcp::no_delay(true), ignored);
}

void Stream::close() {
  on_gone_ = nullptr;
  error_code ignored;
  socket_.close(ignored);
  deadline_.cancel();
}

awaitable<bool> Stream::wait_for_request(Clock::time_point deadline) {
  for (error_code error; !error && Clock::now() < deadline;) {
    if (skip_empty_lines()) co_return true;
    if (tls_) {
      // The TLS stream may hold bytes that it has taken from the socket. A read that has to wait
      // shows that it holds none, and so can be destroyed.
      error = co_await receive(Clock::now());
      if (error != asio::error::timed_out) continue;
    }
    error = co_await wait_without_buffers(deadline);
    if (!error && session_) {
      error = co_await resume_tls(deadline);
    } else if (!error) {
      error = co_await receive(deadline);
    }
  }
  co_return false;
}

awaitable<error_code> Stream::read_some(boost::beast::http::basic_parser<true>& parser,
                                        Clock::time_point deadline) {
  if (Clock::now() >= deadline) co_return asio::error::timed_out;
  error_code error;
  cancel_at(deadline);
  co_await on_top_layer([&](auto& layer) {
    return boost::beast::http::async_read_some(layer, buffer_, parser, into(error));
  });
  co_return end_wait(error);
}

awaitable<void> Stream::write(std::string_view bytes, Clock::duration patience) {
  while (!bytes.empty()) {
    error_code error;
    cancel_at(Clock::now() + patience);
    const size_t sent = co_await on_top_layer([&](auto& layer) {
      return layer.async_write_some(asio::buffer(bytes, kWriteBytes), into(error));
    });
    if (end_wait(error)) throw Disconnected();
    bytes.remove_prefix(sent);
  }
}

void Stream::start_watching(std::function<void()> on_gone) {
  on_gone_ = std::move(on_gone);
  if (!is_reading_ahead_) read_ahead();
}

awaitable<void> Stream::stop_watching() {
  on_gone_ = nullptr;
  for (error_code ignored; is_reading_ahead_;) {
    socket_.cancel(ignored);
    co_await asio::post(executor(), asio::use_awaitable);
  }
}

awaitable<void> Stream::finish(Clock::duration longest) {
  const Clock::time_point deadline = Clock::now() + std::max<Clock::duration>(longest, kLinger);
  error_code error;
  if (tls_) {
    // Sends TLS's closing message, and does not wait for the client's.
    SSL_set_shutdown(session_.get(), SSL_RECEIVED_SHUTDOWN);
    cancel_at(Clock::now() + kLinger);
    co_await tls_->async_shutdown(into(error));
    tls_.reset();
  }
  socket_.shutdown(tcp::socket::shutdown_send, error);
  while (!error && Clock::now() < deadline) {
    buffer_.clear();
    error = co_await receive(std::min(deadline, Clock::now() + kLinger));
  }
}

// Some clients end a body with a line break that its length leaves out. Gives whether input
// remains.
bool Stream::skip_empty_lines() {
  const std::string_view bytes(static_cast<const char*>(buffer_.data().data()), buffer_.size());
  buffer_.consume(std::min(bytes.find_first_not_of("\r\n"), bytes.size()));
  return buffer_.size() > 0;
}

awaitable<error_code> Stream::receive(Clock::time_point deadline) {
  error_code error;
  cancel_at(deadline);
  const size_t bytes = co_await on_top_layer(
      [&](auto& layer) { return layer.async_read_some(buffer_.prepare(kReadBytes), into(error)); });
  buffer_.commit(bytes);
  co_return end_wait(error);
}

awaitable<error_code> Stream::wait_without_buffers(Clock::time_point deadline) {
  buffer_.shrink_to_fit();
  tls_.reset();
  if (session_) SSL_set_bio(session_.get(), nullptr, nullptr);
  error_code error;
  cancel_at(deadline);
  co_await socket_.async_wait(tcp::socket::wait_read, into(error));
  co_return end_wait(error);
}

// Puts a new TLS stream around the session, and does the handshake the first time.
awaitable<error_code> Stream::resume_tls(Clock::time_point deadline) {
  SSL_up_ref(session_.get());  // the stream frees it too, even if its constructor throws
  tls_ = std::make_unique<TlsStream>(socket_, session_.get());
  error_code error;
  if (SSL_is_init_finished(session_.get()) == 1) co_return error;
  cancel_at(deadline);
  co_await tls_->async_handshake(TlsStream::server, into(error));
  error = end_wait(error);
  if (error.category() == asio::error::get_ssl_category() &&
      ERR_GET_REASON(error.value()) == SSL_R_HTTP_REQUEST) {
    tls_.reset();  // so the refusal is sent in the clear
    throw Refusal{400, "invalid_http", "This port speaks HTTPS: start the URL with https://."};
  }
  co_return error;
}

void Stream::read_ahead() {
  if (buffer_.size() + kReadBytes > buffer_.max_size()) {
    buffer_.clear();
    has_dropped_input_ = true;
  }
  is_reading_ahead_ = true;
  const auto on_read = [this, self = shared_from_this()](error_code error, size_t bytes) {
    buffer_.commit(bytes);
    is_reading_ahead_ = false;
    if (on_gone_ && error) std::exchange(on_gone_, nullptr)();
    if (on_gone_) read_ahead();
  };
  on_top_layer([&](auto& layer) { layer.async_read_some(buffer_.prepare(kReadBytes), on_read); });
}

// Beast's own deadlines close the socket, after which no 408 could be sent. A cancellation misses
// an operation that is between two of its steps, so it is repeated until `end_wait`.
void Stream::cancel_at(Clock::time_point deadline) {
  deadline_.expires_at(deadline);
  deadline_.async_wait([this, self = shared_from_this()](error_code error) {
    if (error || !socket_.is_open() || deadline_.expiry() > Clock::now()) return;
    socket_.cancel(error);
    cancel_at(Clock::now() + kCancelInterval);
  });
}

error_code Stream::end_wait(error_code error) {
  deadline_.expires_at(Clock::time_point::max());
  if (!socket_.is_open()) throw Disconnected();
  if (error == asio::error::operation_aborted) return asio::error::timed_out;
  return error;
}

}  // namespace ternd::http
