#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "server/base/headers.h"

// This is all that the routes see of HTTP. One network thread serves every connection, so whatever
// it calls must be quick; the rest runs on a pool of workers.
namespace ternd::http {

using Clock = std::chrono::steady_clock;

struct RequestHead {
  std::string method;
  std::string path;   // without the query string
  std::string query;  // what follows the question mark, still escaped
  Headers headers;    // names in lower case
  std::string id;     // sent back as x-request-id
  Clock::time_point received;
  bool is_remote = false;  // it came from an address other than loopback's
  std::string address;     // the client's, or that of a proxy between

  // The first value of a header, or else an empty one. `name` is in lower case.
  std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
};

struct Response {
  int status = 200;
  std::string content_type = "application/json";
  Headers headers;
  std::string body;
};

// A response that is not ready yet. It is destroyed at once if the client disconnects.
class PendingResponse {
 public:
  virtual ~PendingResponse() = default;

  // Gives whether the response is ready. Called on the network thread, at first and after each
  // wake.
  virtual bool poll() = 0;

  // Called on a worker, once the response is ready.
  virtual Response take() = 0;

  // Roughly how much `take` has to encode.
  virtual size_t bytes() const { return 0; }
};

inline constexpr std::string_view kEventStreamType = "text/event-stream";

// A body of events, read on the network thread and only as fast as the client takes it. It is
// destroyed at once if the client disconnects.
class EventStream {
 public:
  virtual ~EventStream() = default;

  virtual Headers headers() const { return {}; }
  virtual std::string_view content_type() const { return kEventStreamType; }

  // The next bytes. If there are none, there will be none before the next wake.
  virtual std::string read() = 0;

  virtual bool done() const = 0;

  // What to send after a long silence, which may be nothing.
  virtual std::string keep_alive() = 0;
};

class PostponedReply;

using Reply = std::variant<Response, std::unique_ptr<PendingResponse>, std::unique_ptr<EventStream>,
                           std::unique_ptr<PostponedReply>>;

// Stands for a request that cannot be worked on yet, and holds no worker meanwhile. It is destroyed
// at once if the client disconnects.
class PostponedReply {
 public:
  virtual ~PostponedReply() = default;

  // Gives whether the wait is over. Called on the network thread, at first and after each wake.
  virtual bool poll() = 0;

  // What to send after a long silence. If it is anything, a stream of the type `content_type` has
  // then begun, with the status 200, and only the body of the eventual reply is sent.
  virtual std::string keep_alive() = 0;
  virtual std::string_view content_type() const = 0;

  // Called on a worker, once the wait is over. It may not postpone the reply again.
  virtual Reply resume() = 0;

  // Roughly how much `resume` has to work on.
  virtual size_t bytes() const = 0;
};

// Tells the connection to look at its reply again. It is quick, and any thread may call it for as
// long as the reply exists.
using Wake = std::function<void()>;

// The owner of requests such as /health and /metrics. Its name is empty, which no tenant's is.
inline constexpr std::string_view kMonitoring;

struct BodyHandler {
  std::string owner;  // whose share of the workers, the memory and the connections it uses
  // Called on a worker. The body has been decompressed, and `gone` is set once the client has left.
  std::function<Reply(std::string_view body, const Wake& wake, const std::stop_token& gone)> run;
  bool has_other_owners = false;  // if so, this owner may not take every connection
};

// Why a request is not served, for a reason of HTTP's own.
struct Refusal {
  int status;
  std::string code;
  std::string reason;
};

class Handler {
 public:
  virtual ~Handler() = default;

  // Called on the network thread, before the body is read. If it gives a Response, the body is
  // discarded.
  virtual std::variant<Response, BodyHandler> route(const RequestHead& head) = 0;

  // Called on the network thread, for a request that is malformed, too large, too slow or one too
  // many. `head` is as much of it as was read.
  virtual Response refuse(const Refusal& refusal, const RequestHead& head) = 0;

  // Called on the network thread. Gives what to add to any reply to this request.
  virtual Headers headers(const RequestHead& /*head*/) const { return {}; }
};

}  // namespace ternd::http
