#include "server/http/connection.h"

#include <spdlog/spdlog.h>

#include <array>
#include <atomic>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <optional>
#include <stop_token>

#include "server/http/addresses.h"
#include "server/http/content_coding.h"
#include "server/http/exchange.h"
#include "server/http/stream.h"

namespace ternd::http {
namespace {

namespace asio = boost::asio;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using Status = Transfer::Status;

constexpr size_t kReadBytes = 16 << 10;  // a whole TLS record, so that none stays behind unseen
constexpr size_t kReadAheadBytes = 64 << 10;
// A body of this size takes no more than a header may, so it needs no room in its owner's quota.
constexpr size_t kSmallBodyBytes = 64 << 10;
// Some clients close their side as soon as they have sent a request, which looks like leaving. They
// still get a reply that takes no longer than this.
constexpr auto kTimeUnwatched = std::chrono::milliseconds(250);
constexpr std::chrono::milliseconds kLinger = std::chrono::seconds(5);
constexpr std::chrono::milliseconds kSurplusTimeout = std::chrono::seconds(5);

// Unwinds the coroutine of a connection that can carry nothing more.
struct Disconnected {};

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
        is_surplus_(is_surplus) {
    if (!is_surplus) seat_.emplace(context.seats, [this] { close(); });
  }

  awaitable<void> run() {
    try {
      error_code ignored;
      socket_.set_option(tcp::no_delay(true), ignored);
      socket_.non_blocking(true);
      is_remote_ = !is_loopback(socket_.remote_endpoint(ignored).address());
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
    closing_.request_stop();
    seat_.reset();
    error_code ignored;
    socket_.close(ignored);
    deadline_.cancel();
    news_.cancel();
  }

  void wake() { news_.cancel(); }

 private:
  bool is_closed() const { return closing_.stop_requested(); }

  awaitable<void> serve_request() {
    const Limits& limits = context_.limits;
    exchange_ = Exchange();
    Parser parser;
    parser.header_limit(limits.header_bytes);
    parser.body_limit(limits.body_bytes);
    std::optional<OpenRequest> counted;
    std::optional<Refusal> refusal;
    try {
      co_await read_header(parser);
      counted.emplace(context_.open_requests);
      co_await answer(parser);
    } catch (const Refusal& thrown) {
      refusal = thrown;
    }
    stop_watching();
    if (seat_) seat_->rest();
    if (refusal) co_await refuse(parser, *refusal);
    counted.reset();
    if (exchange_.keeps_alive && !parser.is_done()) {
      const error_code error = co_await read_part(parser, limits.body_timeout);
      if (error) throw Disconnected();
    }
  }

  awaitable<void> read_header(Parser& parser) {
    const Limits& limits = context_.limits;
    const error_code error =
        co_await read_part(parser, is_surplus_ ? kSurplusTimeout : limits.header_timeout);
    if (error && !parser.got_some()) throw Disconnected();
    if (error) throw is_surplus_ ? surplus_refusal(limits) : refusal_for(error, parser, limits);
    if (seat_) seat_->rest();
    exchange_ = exchange_for(parser.get());
    exchange_.keeps_alive = exchange_.keeps_alive && !is_surplus_;
    watch_from_ = Clock::now() + kTimeUnwatched;
  }

  awaitable<void> answer(Parser& parser) {
    const auto route = route_of(parser);
    if (const Response* response = std::get_if<Response>(&route)) {
      // A small body costs less to skip than a new connection does.
      const bool is_small = parser.content_length().value_or(SIZE_MAX) <= kSmallBodyBytes;
      const bool may_go_on = parser.is_done() || (is_small && !expects_continue(parser));
      exchange_.keeps_alive = exchange_.keeps_alive && may_go_on;
      co_return co_await send(*response);
    }
    const BodyHandler& handler = std::get<BodyHandler>(route);
    take_seat(handler);
    const Coding coding = parse_coding(parser.get()[beast::http::field::content_encoding]);
    Quota::Hold hold(context_.in_transit, handler.owner);
    co_await read_body(parser, hold);
    Reply reply = co_await handle(handler, std::move(parser.get().body()), coding, hold);
    co_await deliver(reply, handler.owner, hold);
  }

  std::variant<Response, BodyHandler> route_of(const Parser& parser) {
    RequestHead head = head_of(parser.get(), exchange_.id);
    head.is_remote = is_remote_;
    exchange_.headers = context_.cors.headers(head);
    if (auto response = context_.cors.preflight(head)) return std::move(*response);
    return context_.handler.route(head);
  }

  void take_seat(const BodyHandler& handler) {
    if (is_surplus_ && handler.owner != kMonitoring) throw surplus_refusal(context_.limits);
    if (seat_ && !seat_->occupy(handler.owner, handler.has_neighbours)) {
      throw share_refusal(context_.limits);
    }
  }

  // A body that has no room yet stays in the client, whose sending stalls.
  awaitable<void> read_body(Parser& parser, Quota::Hold& hold) {
    const Limits& limits = context_.limits;
    const size_t length = parser.content_length().value_or(0);
    if (length > kSmallBodyBytes) co_await wait_for_room(hold, length);
    if (expects_continue(parser) && exchange_.is_http_1_1) {
      co_await write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    error_code error;
    if (parser.chunked()) {
      error = co_await read_part(parser, limits.body_timeout, kSmallBodyBytes);
      if (!error && !parser.is_done()) co_await wait_for_room(hold, limits.body_bytes);
    }
    if (!error) error = co_await read_part(parser, limits.body_timeout);
    if (error) throw refusal_for(error, parser, limits);
    if (const size_t size = parser.get().body().size(); parser.chunked()) {
      hold.resize(size > kSmallBodyBytes ? size : 0);
    }
  }

  awaitable<void> wait_for_room(Quota::Hold& hold, size_t bytes) {
    const Clock::time_point deadline = Clock::now() + context_.limits.body_timeout;
    hold.take_in_turn(bytes, waker());
    while (hold.is_waiting()) {
      if (Clock::now() >= deadline) throw crowding_refusal(context_.limits);
      co_await wait_for_news(deadline);
    }
  }

  // Reads the header, or else the body, until it ends or exceeds `enough` bytes.
  awaitable<error_code> read_part(Parser& parser, Clock::duration timeout,
                                  size_t enough = SIZE_MAX) {
    const Clock::time_point deadline = Clock::now() + timeout;
    const bool wants_body = parser.is_header_done();
    error_code error;
    while (!error && !(wants_body ? parser.is_done() : parser.is_header_done()) &&
           parser.get().body().size() <= enough) {
      if (!parser.got_some()) skip_empty_lines();
      error = beast::http::error::need_more;
      if (buffer_.size() > 0) buffer_.consume(parser.put(buffer_.data(), error));
      if (error == beast::http::error::need_more) error = co_await receive(deadline);
    }
    co_return error;
  }

  // Some clients end a body with a line break that its length leaves out.
  void skip_empty_lines() {
    const std::string_view bytes(static_cast<const char*>(buffer_.data().data()), buffer_.size());
    buffer_.consume(std::min(bytes.find_first_not_of("\r\n"), bytes.size()));
  }

  // With as much of the head as was read.
  awaitable<void> refuse(Parser& parser, const Refusal& refusal) {
    std::string().swap(parser.get().body());
    const RequestHead head = head_of(parser.get(), exchange_.id);
    exchange_.keeps_alive = false;
    exchange_.headers = context_.cors.headers(head);
    const Response response = context_.handler.refuse(refusal, head);
    co_await send(response);
  }

  // `hold` has the body's bytes before, and the reply's after.
  awaitable<Reply> handle(const BodyHandler& handler, std::string body, Coding coding,
                          Quota::Hold& hold) {
    size_t size = body.size();
    const std::function<void()> measure = [&] {
      size = decoded_size(coding, body, context_.limits.body_bytes);
    };
    if (body.empty()) coding = Coding::kIdentity;
    if (coding != Coding::kIdentity) co_await on_worker(handler.owner, size, measure);

    std::optional<Reply> reply;
    const std::function<void()> run = [&, wake = waker()] {
      if (!hold.try_take(0)) return;  // too many of the owner's replies are unread
      std::string text = std::move(body);
      if (coding != Coding::kIdentity) text = decode(coding, text, size);
      const Response* response =
          std::get_if<Response>(&reply.emplace(handler.run(text, wake, closing_.get_token())));
      hold.resize(response != nullptr ? response->body.size() : 0);
    };
    while (!reply) {
      co_await wait_for_room(hold, 0);
      co_await on_worker(handler.owner, size, run);
    }
    co_return std::move(*reply);
  }

  awaitable<void> deliver(Reply& reply, const std::string& owner, Quota::Hold& hold) {
    if (auto* events = std::get_if<std::unique_ptr<EventStream>>(&reply)) {
      start_watching();
      co_return co_await send_events(**events);
    }
    if (auto* pending = std::get_if<std::unique_ptr<PendingResponse>>(&reply)) {
      start_watching();
      while (!(*pending)->poll()) co_await wait_for_news(Clock::time_point::max());
      const std::function<void()> take = [&] {
        Response response = (*pending)->take();
        hold.resize(response.body.size());
        reply = std::move(response);
      };
      co_await on_worker(owner, (*pending)->bytes(), take);
    }
    stop_watching();
    co_await send(std::get<Response>(reply));
  }

  awaitable<void> send(const Response& response) {
    Response head{response.status, response.content_type, response.headers};
    head.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    exchange_.keeps_alive = exchange_.keeps_alive && context_.keeps_alive;
    std::string text = header_text(head, exchange_);
    std::string_view body = response.body;
    if (exchange_.omits_body) body = {};
    // A small one shares its header's packet, and a large one is not copied.
    if (body.size() <= kSmallBodyBytes) text += std::exchange(body, {});
    co_await write(text);
    co_await write(body);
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
      if (is_closed()) throw Disconnected();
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

  // Closing with unread input resets the connection, and the client may lose the reply. Many read
  // nothing until they have sent their whole body.
  awaitable<void> linger() {
    if (is_closed()) co_return;
    wire_.end_output();
    const Clock::time_point deadline =
        Clock::now() + (is_surplus_ ? kLinger : std::max(kLinger, context_.limits.body_timeout));
    for (error_code error; !error && Clock::now() < deadline;) {
      buffer_.clear();
      error = co_await receive(std::min(deadline, Clock::now() + kLinger));
    }
  }

  // A client that is always ready must not keep the thread from the others.
  awaitable<void> give_way() {
    co_await asio::post(socket_.get_executor(), use_awaitable);
    if (is_closed()) throw Disconnected();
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
    if (is_closed()) throw Disconnected();
    co_return error != asio::error::operation_aborted;
  }

  void start_watching() {
    if (!is_closed() && !std::exchange(watching_, true)) watch_for_disconnect();
  }

  void stop_watching() {
    error_code ignored;
    if (std::exchange(watching_, false)) socket_.cancel(ignored);
  }

  // Only reading shows that the client has gone. What else arrives is its next request.
  void watch_for_disconnect() {
    socket_.async_wait(tcp::socket::wait_read, [this, self = shared_from_this()](error_code error) {
      if (error || !watching_ || is_closed()) return;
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
    if (!is_closed()) co_await news_.async_wait(asio::redirect_error(use_awaitable, woken));
    if (is_closed()) throw Disconnected();
  }

  // It waits even if the connection closes, since `work` refers to its caller's frame. `bytes` is
  // the size of what it works on.
  awaitable<void> on_worker(const std::string& owner, size_t bytes,
                            const std::function<void()>& work) {
    std::exception_ptr failure;
    bool is_done = false;
    asio::steady_timer pause(socket_.get_executor(), watch_from_);
    const auto task = [&, this, network = socket_.get_executor()] {
      try {
        if (!is_closed()) work();
      } catch (...) {
        failure = std::current_exception();
      }
      asio::post(network, [&is_done, &pause] {
        is_done = true;
        pause.cancel();
      });
    };
    context_.workers.post(owner, task, bytes > kLargeWorkBytes);
    error_code cancelled;
    co_await pause.async_wait(asio::redirect_error(use_awaitable, cancelled));
    if (!is_done) {
      start_watching();
      pause.expires_at(Clock::time_point::max());
      co_await pause.async_wait(asio::redirect_error(use_awaitable, cancelled));
    }
    if (failure) std::rethrow_exception(failure);
    if (is_closed()) throw Disconnected();
  }

  tcp::socket socket_;
  Wire wire_;
  ConnectionContext& context_;
  const bool is_surplus_;
  bool is_remote_ = true;
  std::optional<Seats::Seat> seat_;  // unless it is surplus, or closed
  beast::flat_buffer buffer_;
  asio::steady_timer deadline_{socket_.get_executor()};
  asio::steady_timer news_{socket_.get_executor()};
  Exchange exchange_;
  bool watching_ = false;
  Clock::time_point watch_from_;
  std::stop_source closing_;  // workers read it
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
