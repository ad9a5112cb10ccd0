#include "server/http/connection.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <cctype>
#include <sstream>

#include "server/http/random_id.h"
#include "server/http/wire.h"

namespace ternd::http {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Status = Transfer::Status;
using Parser = beast::http::request_parser<beast::http::string_body>;

constexpr size_t kReadBytes = 16 << 10;  // a whole TLS record, so that none stays behind unseen
constexpr size_t kReadAheadBytes = 64 << 10;
constexpr size_t kMaxRequestIdBytes = 128;
constexpr auto kLinger = std::chrono::seconds(5);
constexpr std::chrono::milliseconds kSurplusTimeout = std::chrono::seconds(5);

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

struct Refusal {
  int status;
  std::string reason;
};

Refusal refusal_for(error_code error, const Parser& parser, const Limits& limits) {
  if (error == asio::error::timed_out) {
    const bool in_body = parser.is_header_done();
    const std::chrono::duration<double> time =
        in_body ? limits.body_timeout : limits.header_timeout;
    return {408, fmt::format("The {0} took more than {1} seconds (limits.{0}_timeout).",
                             in_body ? "body" : "header", time.count())};
  }
  if (error == beast::http::error::body_limit) {
    return {413, fmt::format("The body exceeds {} bytes (limits.body_size).", limits.body_bytes)};
  }
  if (error == beast::http::error::header_limit) {
    return {431,
            fmt::format("The header exceeds {} bytes (limits.header_size).", limits.header_bytes)};
  }
  return {400, fmt::format("The request is not valid HTTP: {}.", error.message())};
}

Refusal surplus_refusal(const Limits& limits) {
  return {503, fmt::format("The server has {} connections already (limits.connections).",
                           limits.connections)};
}

class OpenRequest {
 public:
  explicit OpenRequest(std::atomic<int>& count) : count_(count) { ++count_; }
  ~OpenRequest() { --count_; }
  OpenRequest(const OpenRequest&) = delete;
  OpenRequest& operator=(const OpenRequest&) = delete;

 private:
  std::atomic<int>& count_;
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, ConnectionContext& context, bool is_surplus)
      : socket_(std::move(socket)),
        wire_(socket_.native_handle(), context.tls),
        context_(context),
        is_surplus_(is_surplus) {}

  awaitable<void> run() {
    try {
      error_code ignored;
      socket_.set_option(tcp::no_delay(true), ignored);
      socket_.non_blocking(true);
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

  void wake() { news_.cancel(); }

 private:
  awaitable<void> serve_request() {
    const Limits& limits = context_.limits;
    exchange_ = Exchange();
    Parser parser;
    parser.header_limit(limits.header_bytes);
    parser.body_limit(limits.body_bytes);
    if (!co_await read_part(parser, is_surplus_ ? kSurplusTimeout : limits.header_timeout))
      co_return;

    const OpenRequest counted(context_.open_requests);
    exchange_ = exchange_for(parser.get());
    const auto route = route_of(head_of(parser.get(), exchange_.id));
    if (const Response* response = std::get_if<Response>(&route)) {
      exchange_.keeps_alive = exchange_.keeps_alive && parser.is_done() && !is_surplus_;
      co_return co_await send(*response);
    }
    if (is_surplus_) co_return co_await refuse(parser, {});
    if (!co_await read_body(parser)) co_return;

    const BodyHandler& handler = std::get<BodyHandler>(route);
    Reply reply;
    const std::function<void()> handle = [&, wake = waker()] {
      const std::string body = std::move(parser.get().body());
      reply = handler.run(body, wake);
    };
    co_await on_worker(handler.owner, handle);
    co_await deliver(reply, handler.owner);
  }

  std::variant<Response, BodyHandler> route_of(const RequestHead& head) {
    exchange_.headers = context_.cors.headers(head);
    if (auto response = context_.cors.preflight(head)) return std::move(*response);
    return context_.handler.route(head);
  }

  awaitable<bool> read_body(Parser& parser) {
    const bool expects = beast::iequals(parser.get()[beast::http::field::expect], "100-continue");
    if (expects && exchange_.is_http_1_1) co_await write("HTTP/1.1 100 Continue\r\n\r\n");
    co_return co_await read_part(parser, context_.limits.body_timeout);
  }

  // Reads the header, or else the body. False if the request was refused instead.
  awaitable<bool> read_part(Parser& parser, Clock::duration timeout) {
    const Clock::time_point deadline = Clock::now() + timeout;
    const bool wants_body = parser.is_header_done();
    error_code error;
    while (!error && !(wants_body ? parser.is_done() : parser.is_header_done())) {
      error = beast::http::error::need_more;
      if (buffer_.size() > 0) buffer_.consume(parser.put(buffer_.data(), error));
      if (error == beast::http::error::need_more) error = co_await receive(deadline);
    }
    if (!error) co_return true;
    if (!parser.got_some()) throw Disconnected();
    co_await refuse(parser, error);
    co_return false;
  }

  // With as much of the head as was read. A surplus connection has one reason, whatever `error` is.
  awaitable<void> refuse(const Parser& parser, error_code error) {
    const Limits& limits = context_.limits;
    const Refusal refusal =
        is_surplus_ ? surplus_refusal(limits) : refusal_for(error, parser, limits);
    const RequestHead head = head_of(parser.get(), exchange_.id);
    exchange_.keeps_alive = false;
    exchange_.headers = context_.cors.headers(head);
    const Response response = context_.handler.refuse(refusal.status, refusal.reason, head);
    co_await send(response);
  }

  awaitable<void> deliver(Reply& reply, const std::string& owner) {
    if (const Response* response = std::get_if<Response>(&reply))
      co_return co_await send(*response);
    watching_ = true;
    watch_for_disconnect();
    if (const auto* pending = std::get_if<std::unique_ptr<PendingResponse>>(&reply)) {
      co_await send_when_ready(**pending, owner);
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
    exchange_.keeps_alive = exchange_.keeps_alive && context_.keeps_alive;
    std::string text = header_text(head, exchange_);
    if (!exchange_.omits_body) text += response.body;
    co_await write(text);
  }

  awaitable<void> send_when_ready(PendingResponse& pending, const std::string& owner) {
    while (!pending.poll()) co_await wait_for_news(Clock::time_point::max());
    Response response;
    const std::function<void()> take = [&] { response = pending.take(); };
    co_await on_worker(owner, take);
    co_await send(response);
  }

  awaitable<void> send_events(EventStream& events) {
    // HTTP/1.0 has no chunks, so its body ends with the connection.
    const bool chunked = exchange_.is_http_1_1;
    exchange_.keeps_alive = exchange_.keeps_alive && chunked && context_.keeps_alive;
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

  // Adds some bytes to the buffer, or gives the reason why none will come.
  awaitable<error_code> receive(Clock::time_point deadline) {
    if (is_buffer_full()) co_return beast::http::error::buffer_overflow;
    co_await give_way();
    for (Status status = read_some(); status != Status::kMoved; status = read_some()) {
      if (status == Status::kEnded) co_return beast::http::error::partial_message;
      if (!co_await wait_for_socket(status, deadline)) co_return asio::error::timed_out;
    }
    co_return error_code();
  }

  // Through the stack, so that an idle connection has no buffer to speak of.
  Status read_some() {
    std::array<char, kReadBytes> room;
    const Transfer got = wire_.read(room);
    buffer_.commit(asio::buffer_copy(buffer_.prepare(got.bytes), asio::buffer(room)));
    return got.status;
  }

  bool is_buffer_full() const {
    return buffer_.size() > context_.limits.header_bytes + kReadAheadBytes;
  }

  awaitable<void> write(std::string_view bytes) {
    while (!bytes.empty()) {
      if (closed_) throw Disconnected();
      const Transfer sent = wire_.write(bytes);
      bytes.remove_prefix(sent.bytes);
      if (sent.status == Status::kMoved) {
        co_await give_way();
        continue;
      }
      if (sent.status == Status::kEnded) throw Disconnected();
      const Clock::time_point deadline = Clock::now() + context_.limits.write_timeout;
      if (!co_await wait_for_socket(sent.status, deadline)) throw Disconnected();
    }
  }

  // Closing with unread input resets the connection, and the client may lose the reply.
  awaitable<void> linger() {
    if (closed_) co_return;
    wire_.end_output();
    const Clock::time_point deadline = Clock::now() + kLinger;
    for (error_code error; !error && Clock::now() < deadline;) {
      buffer_.clear();
      error = co_await receive(deadline);
    }
  }

  // A client that is always ready must not keep the thread from the others.
  awaitable<void> give_way() {
    co_await asio::post(socket_.get_executor(), use_awaitable);
    if (closed_) throw Disconnected();
  }

  // False if the deadline came first.
  awaitable<bool> wait_for_socket(Status need, Clock::time_point deadline) {
    if (Clock::now() >= deadline) co_return false;
    deadline_.expires_at(deadline);
    deadline_.async_wait([this, self = shared_from_this()](error_code error) {
      if (!error && deadline_.expiry() <= Clock::now()) socket_.cancel(error);
    });
    error_code error;
    const auto event =
        need == Status::kNeedsRoom ? tcp::socket::wait_write : tcp::socket::wait_read;
    co_await socket_.async_wait(event, asio::redirect_error(use_awaitable, error));
    deadline_.expires_at(Clock::time_point::max());
    if (closed_) throw Disconnected();
    co_return error != asio::error::operation_aborted;
  }

  // Only reading shows that the client has gone. What else arrives is its next request.
  void watch_for_disconnect() {
    socket_.async_wait(tcp::socket::wait_read, [this, self = shared_from_this()](error_code error) {
      if (error || !watching_ || closed_) return;
      if (is_buffer_full()) {
        buffer_.clear();
        exchange_.keeps_alive = false;  // so the client must send it again
      }
      if (read_some() == Status::kEnded) return close();
      watch_for_disconnect();
    });
  }

  Wake waker() {
    return [weak = weak_from_this(), network = socket_.get_executor()] {
      asio::post(network, [weak] {
        if (const auto self = weak.lock()) self->wake();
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

  // It waits even if the connection closes, since `work` refers to its caller's frame.
  awaitable<void> on_worker(const std::string& owner, const std::function<void()>& work) {
    std::exception_ptr failure;
    asio::steady_timer finished(socket_.get_executor(), Clock::time_point::max());
    context_.workers.post(owner, [&, this, network = socket_.get_executor()] {
      try {
        if (!closed_) work();
      } catch (...) {
        failure = std::current_exception();
      }
      asio::post(network, [&finished] { finished.cancel(); });
    });
    error_code cancelled;
    co_await finished.async_wait(asio::redirect_error(use_awaitable, cancelled));
    if (failure) std::rethrow_exception(failure);
    if (closed_) throw Disconnected();
  }

  tcp::socket socket_;
  Wire wire_;
  ConnectionContext& context_;
  const bool is_surplus_;
  beast::flat_buffer buffer_;
  asio::steady_timer deadline_{socket_.get_executor()};
  asio::steady_timer news_{socket_.get_executor()};
  Exchange exchange_;
  bool watching_ = false;
  std::atomic<bool> closed_ = false;  // workers read it
};

}  // namespace

ConnectionControls serve_connection(tcp::socket socket, ConnectionContext& context, bool is_surplus,
                                    std::function<void()> on_end) {
  const asio::any_io_executor network = socket.get_executor();
  const auto connection = std::make_shared<Connection>(std::move(socket), context, is_surplus);
  asio::co_spawn(network, connection->run(),
                 [connection, network, on_end = std::move(on_end)](const std::exception_ptr&) {
                   asio::post(network, on_end);
                 });
  return {.close = [connection] { connection->close(); },
          .wake = [connection] { connection->wake(); }};
}

}  // namespace ternd::http
