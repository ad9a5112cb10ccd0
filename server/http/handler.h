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

// All that the routes see of HTTP. One network thread serves every connection, so whatever it calls
// must be quick; the rest runs on a pool of workers.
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

  // Whether it is ready. On the network thread, at first and after each wake.
  virtual bool poll() = 0;

  // On a worker, once it is ready.
  virtual Response take() = 0;

  // Roughly how much `take` has to encode.
  virtual size_t bytes() const { return 0; }
};

// A body of server-sent events, read on the network thread and only as fast as the client takes it.
// It is destroyed at once if the client disconnects.
class EventStream {
 public:
  virtual ~EventStream() = default;

  virtual Headers headers() const { return {}; }

  // The next bytes. If there are none, there will be none before the next wake.
  virtual std::string read() = 0;

  virtual bool done() const = 0;

  // What to send after a long silence, which may be nothing.
  virtual std::string keep_alive() = 0;
};

using Reply =
    std::variant<Response, std::unique_ptr<PendingResponse>, std::unique_ptr<EventStream>>;

// Says that a reply has news. Quick, and callable from any thread for as long as the reply exists.
using Wake = std::function<void()>;

// The owner of the requests that watch the server. No tenant has this name.
inline constexpr std::string_view kMonitoring;

struct BodyHandler {
  std::string owner;  // whose share of the workers, the memory and the connections it uses
  // On a worker. The body is decompressed, and `gone` is set once the client has left.
  std::function<Reply(std::string_view body, const Wake& wake, const std::stop_token& gone)> run;
  bool has_neighbours = false;  // other owners may need connections too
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

  // On the network thread, before the body is read. After a Response nothing sees it.
  virtual std::variant<Response, BodyHandler> route(const RequestHead& head) = 0;

  // On the network thread, for a request that is malformed, too large, too slow or one too many.
  // `head` is as much of it as was read.
  virtual Response refuse(const Refusal& refusal, const RequestHead& head) = 0;
};

}  // namespace ternd::http
