#include "server/http/connection.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <cctype>
#include <sstream>

#include "server/http/random_id.h"

namespace ternd::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr size_t kReadBytes = 16 << 10;
constexpr size_t kMaxRequestIdBytes = 128;
constexpr auto kLinger = std::chrono::seconds(5);

// Unwinds the coroutine of a connection that can carry nothing more.
struct Disconnected {};

// How to answer the request in hand.
struct Exchange {
  std::string id = random_id("req_");
  bool is_http_1_1 = true;
  bool omits_body = false;
  bool keeps_alive = false;
  Headers headers;  // for any response
};

// A client's own id goes into the log, so it must be one plain word.
bool is_usable_id(std::string_view id) {
  return !id.empty() && id.size() <= kMaxRequestIdBytes &&
         std::ranges::all_of(id, [](char c) { return c > ' ' && c <= '~'; });
}

Exchange exchange_for(const beast::http::request<beast::http::string_body>& request) {
  Exchange exchange{.is_http_1_1 = request.version() >= 11,
                    .omits_body = request.method() == beast::http::verb::head,
                    .keeps_alive = request.keep_alive()};
  if (const std::string_view id = request["x-request-id"]; is_usable_id(id)) exchange.id = id;
  return exchange;
}

RequestHead head_of(const beast::http::request_header<>& request, const std::string& id) {
  const std::string_view target = request.target();
  RequestHead head{.method = std::string(request.method_string()),
                   .path = std::string(target.substr(0, target.find('?'))),
                   .id = id,
                   .received = Clock::now()};
  if (head.path.size() < target.size()) head.query = target.substr(head.path.size() + 1);
  for (const auto& field : request) {
    std::string name(field.name_string());
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    head.headers.emplace_back(std::move(name), field.value());
  }
  return head;
}

std::string header_text(const Response& response, const Exchange& exchange) {
  beast::http::response_header<> header;
  header.version(exchange.is_http_1_1 ? 11 : 10);
  header.result(response.status);
  header.set(beast::http::field::content_type, response.content_type);
  header.set(beast::http::field::connection, exchange.keeps_alive ? "keep-alive" : "close");
  header.set("x-request-id", exchange.id);
  for (const auto& [name, value] : response.headers) header.set(name, value);
  for (const auto& [name, value] : exchange.headers) header.set(name, value);
  std::ostringstream text;
  text << header;
  return text.str();
}

std::string as_chunk(std::string_view bytes, bool is_last) {
  std::string chunk = bytes.empty() ? "" : fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes);
  if (is_last) chunk += "0\r\n\r\n";
  return chunk;
}

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const ConnectionContext& context)
      : socket_(std::move(socket)), context_(context) {}

  awaitable<void> run() {
    try {
      error_code ignored;
      socket_.set_option(tcp::no_delay(true), ignored);
      socket_.non_blocking(true, ignored);
      do {
        co_await serve_request();
      } while (exchange_.keeps_alive);
      co_await linger();
    } catch (const Disconnected&) {
    } catch (const std::exception& error) {
      spdlog::error("request {} failed: {}", exchange_.id, error.what());
    }
    close();
  }

  void close() {
    closed_ = true;
    error_code ignored;
    socket_.close(ignored);
    deadline_.cancel();
    news_.cancel();
  }

 private:
  awaitable<void> serve_request() {
    exchange_ = Exchange();
    Parser parser;
    parser.header_limit(context_.limits.header_bytes);
    parser.body_limit(context_.limits.body_bytes);
    if (!co_await read_part(parser)) co_return;

    exchange_ = exchange_for(parser.get());
    auto route = route_of(head_of(parser.get(), exchange_.id));
    if (const Response* response = std::get_if<Response>(&route)) {
      exchange_.keeps_alive = exchange_.keeps_alive && parser.is_done();
      co_return co_await send(*response);
    }
    if (!co_await read_body(parser)) co_return;

    Reply reply;
    const std::function<void()> handle = [&, wake = waker()] {
      const std::string body = std::move(parser.get().body());
      reply = std::get<BodyHandler>(route)(body, wake);
    };
    co_await on_worker(handle);
    co_await deliver(reply);
  }

  std::variant<Response, BodyHandler> route_of(const RequestHead& head) {
    exchange_.headers = context_.cors.headers(head);
    if (auto response = context_.cors.preflight(head)) return std::move(*response);
    return context_.handler.route(head);
  }

  awaitable<bool> read_body(Parser& parser) {
    const bool expects = beast::iequals(parser.get()[beast::http::field::expect], "100-continue");
    if (expects && exchange_.is_http_1_1) co_await write("HTTP/1.1 100 Continue\r\n\r\n");
    buffer_.reserve(kReadBytes);  // Beast reads no more at a time than there is room for
    bool sound = true;
    while (sound && !parser.is_done()) sound = co_await read_part(parser);
    co_return sound;
  }

  // Reads the whole header, or some of the body. False if the request was refused instead.
  awaitable<bool> read_part(Parser& parser) {
    error_code error;
    set_deadline(context_.limits.read_timeout, tcp::socket::shutdown_receive);
    co_await beast::http::async_read_some(socket_, buffer_, parser,
                                          asio::redirect_error(use_awaitable, error));
    deadline_.expires_at(Clock::time_point::max());
    if (!error) co_return true;
    const bool is_parse_error = error.category() == error_code(beast::http::error{}).category();
    if (!parser.got_some() || !is_parse_error) throw Disconnected();
    exchange_.keeps_alive = false;
    const Response response = refusal(error, head_of(parser.get(), exchange_.id));
    co_await send(response);
    co_return false;
  }

  // `head` is as much of it as was read.
  Response refusal(error_code error, const RequestHead& head) {
    exchange_.headers = context_.cors.headers(head);
    const auto refuse = [&](int status, const std::string& reason) {
      return context_.handler.refuse(status, reason, head);
    };
    const Limits& limits = context_.limits;
    if (timed_out_) {
      const double seconds = std::chrono::duration<double>(limits.read_timeout).count();
      return refuse(408, fmt::format("The request stalled for {} seconds.", seconds));
    }
    if (error == beast::http::error::body_limit) {
      return refuse(413, fmt::format("The body exceeds {} bytes.", limits.body_bytes));
    }
    if (error == beast::http::error::header_limit) {
      return refuse(431, fmt::format("The header exceeds {} bytes.", limits.header_bytes));
    }
    return refuse(400, fmt::format("The request is not valid HTTP: {}.", error.message()));
  }

  awaitable<void> deliver(Reply& reply) {
    if (const Response* response = std::get_if<Response>(&reply))
      co_return co_await send(*response);
    watching_ = true;
    watch_for_disconnect();
    if (const auto* pending = std::get_if<std::unique_ptr<PendingResponse>>(&reply)) {
      co_await send_when_ready(**pending);
    } else {
      co_await send_events(*std::get<std::unique_ptr<EventStream>>(reply));
    }
    watching_ = false;
    error_code ignored;
    socket_.cancel(ignored);
  }

  awaitable<void> send(const Response& response) {
    Response head{response.status, response.content_type, response.headers};
    head.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    std::string text = header_text(head, exchange_);
    if (!exchange_.omits_body) text += response.body;
    co_await write(text);
  }

  awaitable<void> send_when_ready(PendingResponse& pending) {
    while (!pending.poll()) co_await wait_for_news(Clock::time_point::max());
    Response response;
    const std::function<void()> take = [&] { response = pending.take(); };
    co_await on_worker(take);
    co_await send(response);
  }

  awaitable<void> send_events(EventStream& events) {
    // HTTP/1.0 has no chunks, so its body ends with the connection.
    const bool chunked = exchange_.is_http_1_1;
    exchange_.keeps_alive = exchange_.keeps_alive && chunked;
    std::string bytes = header_text(event_stream_head(events.headers(), chunked), exchange_);
    co_await write(bytes);
    while (!events.done()) {
      bytes = co_await next_bytes(events);
      if (chunked) bytes = as_chunk(bytes, events.done());
      co_await write(bytes);
    }
  }

  static Response event_stream_head(Headers headers, bool chunked) {
    Response head{.content_type = "text/event-stream", .headers = std::move(headers)};
    head.headers.emplace_back("Cache-Control", "no-cache");
    head.headers.emplace_back("X-Accel-Buffering", "no");
    if (chunked) head.headers.emplace_back("Transfer-Encoding", "chunked");
    return head;
  }

  awaitable<std::string> next_bytes(EventStream& events) {
    const Clock::time_point too_quiet = Clock::now() + context_.limits.silence;
    while (Clock::now() < too_quiet) {
      std::string bytes = events.read();
      if (!bytes.empty() || events.done()) co_return bytes;
      co_await wait_for_news(too_quiet);
    }
    co_return events.keep_alive();
  }

  awaitable<void> write(std::string_view bytes) {
    while (!bytes.empty()) {
      error_code error;
      set_deadline(context_.limits.write_timeout, tcp::socket::shutdown_both);
      bytes.remove_prefix(co_await socket_.async_write_some(
          asio::buffer(bytes), asio::redirect_error(use_awaitable, error)));
      deadline_.expires_at(Clock::time_point::max());
      if (error) throw Disconnected();
    }
  }

  // Closing with unread input resets the connection, and the client may lose the reply.
  awaitable<void> linger() {
    error_code error;
    socket_.shutdown(tcp::socket::shutdown_send, error);
    set_deadline(kLinger, tcp::socket::shutdown_receive);
    buffer_.clear();
    while (!error && !timed_out_) {
      co_await socket_.async_read_some(buffer_.prepare(kReadBytes),
                                       asio::redirect_error(use_awaitable, error));
    }
  }

  // A shutdown, unlike a cancellation, also ends an operation that is between two system calls,
  // and one of the receiving side leaves a way to send 408.
  void set_deadline(Clock::duration timeout, tcp::socket::shutdown_type what) {
    deadline_.expires_after(timeout);
    deadline_.async_wait([this, self = shared_from_this(), what](error_code error) {
      if (error || deadline_.expiry() > Clock::now()) return;
      timed_out_ = true;
      socket_.shutdown(what, error);
    });
  }

  // Only reading shows that the client has gone. What else arrives is its next request.
  void watch_for_disconnect() {
    socket_.async_wait(tcp::socket::wait_read, [this, self = shared_from_this()](error_code error) {
      if (error || !watching_) return;
      if (buffer_.size() + kReadBytes > buffer_.max_size()) {
        buffer_.clear();
        exchange_.keeps_alive = false;  // so the client must send it again
      }
      buffer_.commit(socket_.read_some(buffer_.prepare(kReadBytes), error));
      if (error && error != asio::error::would_block) return close();
      watch_for_disconnect();
    });
  }

  Wake waker() {
    return [weak = weak_from_this(), network = socket_.get_executor()] {
      asio::post(network, [weak] {
        if (const auto self = weak.lock()) self->news_.cancel();
      });
    };
  }

  // A wake runs on this thread, so none can fall between a look at the reply and this wait.
  awaitable<void> wait_for_news(Clock::time_point until) {
    error_code woken;
    news_.expires_at(until);
    if (!closed_) co_await news_.async_wait(asio::redirect_error(use_awaitable, woken));
    if (closed_) throw Disconnected();
  }

  awaitable<void> on_worker(const std::function<void()>& work) {
    co_await asio::co_spawn(context_.workers, unless_closed(work), use_awaitable);
    if (closed_) throw Disconnected();
  }

  awaitable<void> unless_closed(const std::function<void()>& work) {
    if (!closed_) work();
    co_return;
  }

  tcp::socket socket_;
  const ConnectionContext& context_;
  beast::flat_buffer buffer_{context_.limits.header_bytes + kReadBytes};
  asio::steady_timer deadline_{socket_.get_executor()};
  asio::steady_timer news_{socket_.get_executor()};
  Exchange exchange_;
  bool watching_ = false;
  bool timed_out_ = false;
  std::atomic<bool> closed_ = false;  // workers read it
};

}  // namespace

CloseConnection serve_connection(tcp::socket socket, const ConnectionContext& context,
                                 std::function<void()> on_end) {
  const asio::any_io_executor network = socket.get_executor();
  const auto connection = std::make_shared<Connection>(std::move(socket), context);
  asio::co_spawn(network, connection->run(),
                 [connection, network, on_end = std::move(on_end)](const std::exception_ptr&) {
                   asio::post(network, on_end);
                 });
  return [connection] { connection->close(); };
}

}  // namespace ternd::http
