#include "server/http/connection.h"

#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <optional>
#include <stop_token>
#include <utility>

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

// A body up to this size, which a header may have too, does not count against its owner's quota.
constexpr size_t kSmallBodyBytes = 64 << 10;
// Some clients close their side as soon as they have sent a request, which looks like leaving. They
// still get a reply that takes no longer than this.
constexpr auto kHalfCloseGrace = std::chrono::milliseconds(250);
// The timeout of a connection that was accepted beyond the limit, only to be told so.
constexpr std::chrono::milliseconds kSurplusTimeout = std::chrono::seconds(5);

asio::ip::address peer_address(const tcp::socket& socket) {
  error_code ignored;
  return unmapped(socket.remote_endpoint(ignored).address());
}

// Takes each request of one client through routing, its body, a worker and its reply.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, ConnectionContext& context, bool is_surplus)
      : context_(context),
        is_surplus_(is_surplus),
        address_(peer_address(socket)),
        stream_(
            std::make_shared<Stream>(std::move(socket), context.tls, context.limits.header_bytes)) {
    if (!is_surplus) entry_.emplace(context.connections, [this] { close(); });
  }

  awaitable<void> run() {
    try {
      do {
        co_await serve_request();
      } while (exchange_.keeps_alive && !stream_->has_dropped_input());
      // Many clients read nothing until they have sent their whole body.
      const Clock::duration longest = is_surplus_ ? kSurplusTimeout : context_.limits.body_timeout;
      co_await stream_->finish(longest);
    } catch (const Disconnected&) {
    } catch (const std::exception& error) {
      spdlog::error("request {} failed: {}", exchange_.id, error.what());
    }
    count_as_open(false);
    close();
  }

  void close() {
    closing_.request_stop();
    entry_.reset();
    stream_->close();
    news_.cancel();
  }

  void wake() { news_.cancel(); }

 private:
  bool is_closed() const { return closing_.stop_requested(); }

  bool may_keep_alive() const {
    return exchange_.keeps_alive && context_.keeps_alive && !stream_->has_dropped_input();
  }

  void count_as_open(bool is_open) {
    if (std::exchange(is_counted_, is_open) != is_open) context_.open_requests += is_open ? 1 : -1;
  }

  awaitable<void> serve_request() {
    const Limits& limits = context_.limits;
    exchange_ = Exchange();
    Parser parser;
    parser.header_limit(limits.header_bytes);
    parser.body_limit(limits.body_bytes);
    std::optional<Refusal> refusal;
    try {
      co_await read_header(parser);
      count_as_open(true);
      co_await answer(parser);
    } catch (const Refusal& thrown) {
      refusal = thrown;
    }
    co_await stream_->stop_watching();
    if (entry_) entry_->mark_idle();
    if (refusal) co_await refuse(parser, *refusal);
    count_as_open(false);
    if (exchange_.keeps_alive && !parser.is_done()) {
      const error_code error = co_await read_part(parser, Clock::now() + limits.body_timeout);
      if (error) throw Disconnected();
    }
  }

  awaitable<void> read_header(Parser& parser) {
    const Limits& limits = context_.limits;
    const Clock::time_point deadline =
        Clock::now() + (is_surplus_ ? kSurplusTimeout : limits.header_timeout);
    const bool has_begun = co_await stream_->wait_for_request(deadline);
    if (!has_begun) throw Disconnected();
    const error_code error = co_await read_part(parser, deadline);
    if (error) throw is_surplus_ ? surplus_refusal(limits) : refusal_for(error, parser, limits);
    if (entry_) entry_->mark_idle();
    exchange_ = exchange_for(parser.get());
    exchange_.keeps_alive = exchange_.keeps_alive && !is_surplus_;
    watch_from_ = Clock::now() + kHalfCloseGrace;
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
    assign_to_owner(handler);
    const Coding coding = parse_coding(parser.get()[beast::http::field::content_encoding]);
    Quota::Hold hold(context_.in_transit, handler.owner);
    co_await read_body(parser, hold);
    Reply reply = co_await handle(handler, std::move(parser.get().body()), coding, hold);
    co_await deliver(reply, handler.owner, hold);
  }

  // Also settles the headers that any reply to the request gets.
  RequestHead take_head(const Parser& parser) {
    RequestHead head = head_of(parser.get(), exchange_.id);
    head.is_remote = !is_loopback(address_);
    head.address = address_.to_string();
    exchange_.headers = context_.cors.headers(head);
    for (auto& header : context_.handler.headers(head)) {
      exchange_.headers.push_back(std::move(header));
    }
    return head;
  }

  std::variant<Response, BodyHandler> route_of(const Parser& parser) {
    const RequestHead head = take_head(parser);
    if (auto response = context_.cors.preflight(head)) return std::move(*response);
    return context_.handler.route(head);
  }

  void assign_to_owner(const BodyHandler& handler) {
    if (is_surplus_ && handler.owner != kMonitoring) throw surplus_refusal(context_.limits);
    if (entry_ && !entry_->assign(handler.owner, handler.has_other_owners)) {
      throw share_refusal(context_.limits);
    }
  }

  // A body that has no room in its owner's quota is not read yet, so the client's sending stalls.
  awaitable<void> read_body(Parser& parser, Quota::Hold& hold) {
    const Limits& limits = context_.limits;
    const size_t length = parser.content_length().value_or(0);
    if (length > kSmallBodyBytes) co_await wait_for_room(hold, length);
    if (expects_continue(parser) && exchange_.is_http_1_1) {
      co_await write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    error_code error;
    if (parser.chunked()) {
      error = co_await read_part(parser, Clock::now() + limits.body_timeout, kSmallBodyBytes);
      if (!error && !parser.is_done()) co_await wait_for_room(hold, limits.body_bytes);
    }
    if (!error) error = co_await read_part(parser, Clock::now() + limits.body_timeout);
    if (error) throw refusal_for(error, parser, limits);
    if (const size_t size = parser.get().body().size(); parser.chunked()) {
      hold.resize(size > kSmallBodyBytes ? size : 0);
    }
  }

  awaitable<void> wait_for_room(Quota::Hold& hold, size_t bytes) {
    const Clock::time_point deadline = Clock::now() + context_.limits.body_timeout;
    hold.take_in_turn(bytes, waker());
    while (hold.is_waiting()) {
      if (Clock::now() >= deadline) throw quota_refusal(context_.limits);
      co_await wait_for_news(deadline);
    }
  }

  // Reads the header, or else the body, until it ends or exceeds `enough` bytes.
  awaitable<error_code> read_part(Parser& parser, Clock::time_point deadline,
                                  size_t enough = SIZE_MAX) {
    const bool wants_body = parser.is_header_done();
    error_code error;
    while (!error && !(wants_body ? parser.is_done() : parser.is_header_done()) &&
           parser.get().body().size() <= enough) {
      error = co_await stream_->read_some(parser, deadline);
    }
    co_return error;
  }

  // The handler is given as much of the head as was read.
  awaitable<void> refuse(Parser& parser, const Refusal& refusal) {
    std::string().swap(parser.get().body());
    const RequestHead head = take_head(parser);
    exchange_.keeps_alive = false;
    const Response response = context_.handler.refuse(refusal, head);
    co_await send(response);
  }

  // Runs the handler on a worker. `hold` covers the body before that, and the reply after it.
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
    if (auto* postponed = std::get_if<std::unique_ptr<PostponedReply>>(&reply)) {
      start_watching();
      co_await sit_out(**postponed);
      const std::function<void()> resume = [&] {
        Reply resumed = (*postponed)->resume();
        if (const Response* response = std::get_if<Response>(&resumed)) {
          hold.resize(response->body.size());
        }
        reply = std::move(resumed);
      };
      co_await on_worker(owner, (*postponed)->bytes(), resume);
    }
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
    co_await stream_->stop_watching();
    co_await send(std::get<Response>(reply));
  }

  awaitable<void> sit_out(PostponedReply& postponed) {
    Clock::time_point too_quiet = Clock::now() + context_.limits.silence;
    while (!postponed.poll()) {
      if (Clock::now() < too_quiet) {
        co_await wait_for_news(too_quiet);
        continue;
      }
      too_quiet = Clock::now() + context_.limits.silence;
      const std::string bytes = postponed.keep_alive();
      if (bytes.empty()) continue;
      co_await begin_stream(postponed.content_type(), Headers());
      co_await send_part(bytes, false);
    }
  }

  awaitable<void> send(const Response& response) {
    if (exchange_.has_begun_stream) co_return co_await send_part(response.body, true);
    Response head{response.status, response.content_type, response.headers};
    head.headers.emplace_back("Content-Length", std::to_string(response.body.size()));
    exchange_.keeps_alive = may_keep_alive();
    std::string text = header_text(head, exchange_);
    std::string_view body = response.body;
    if (exchange_.omits_body) body = {};
    // A small body shares its header's packet, and a large one is not copied.
    if (body.size() <= kSmallBodyBytes) text += std::exchange(body, {});
    co_await write(text);
    co_await write(body);
  }

  awaitable<void> send_events(EventStream& events) {
    co_await begin_stream(events.content_type(), events.headers());
    while (!events.done()) {
      std::string bytes = co_await next_bytes(events);
      co_await send_part(std::move(bytes), events.done());
    }
  }

  // HTTP/1.0 has no chunks, so its body ends with the connection.
  awaitable<void> begin_stream(std::string_view content_type, Headers headers) {
    if (std::exchange(exchange_.has_begun_stream, true)) co_return;
    const bool chunked = exchange_.is_http_1_1;
    exchange_.keeps_alive = may_keep_alive() && chunked;
    const std::string text =
        header_text(event_stream_head(content_type, std::move(headers), chunked), exchange_);
    co_await write(text);
  }

  awaitable<void> send_part(std::string bytes, bool is_last) {
    if (exchange_.is_http_1_1) bytes = as_chunks(bytes, is_last);
    co_await write(bytes);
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
    return stream_->write(bytes, context_.limits.write_timeout);
  }

  void start_watching() {
    stream_->start_watching([this] { close(); });
  }

  Wake waker() {
    return [weak = weak_from_this(), network = stream_->executor()] {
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

  // Waits for `work` even if the connection closes, since `work` refers to its caller's frame.
  // `bytes` is the size of the body or reply that it works on.
  awaitable<void> on_worker(const std::string& owner, size_t bytes,
                            const std::function<void()>& work) {
    std::exception_ptr failure;
    bool is_done = false;
    asio::steady_timer pause(stream_->executor(), watch_from_);
    const auto task = [&, this, network = stream_->executor()] {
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

  ConnectionContext& context_;
  const bool is_surplus_;
  const asio::ip::address address_;
  const std::shared_ptr<Stream> stream_;
  std::optional<ConnectionLimiter::Entry> entry_;  // empty if it is surplus, or closed
  asio::steady_timer news_{stream_->executor()};   // `wake` ends a wait by cancelling it
  Exchange exchange_;
  bool is_counted_ = false;       // among the context's open requests
  Clock::time_point watch_from_;  // before this, work on a request is not stopped by a disconnect
  std::stop_source closing_;      // workers read it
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
