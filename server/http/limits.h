#pragma once

#include <chrono>
#include <cstddef>

namespace ternd::http {

struct Limits {
  size_t header_bytes = 64 << 10;
  size_t body_bytes = 32 << 20;
  // For a whole header, counted from the last reply. Above the 60 s after which load balancers drop
  // an idle connection, so that they close first.
  std::chrono::milliseconds header_timeout = std::chrono::seconds(75);
  // For a whole body, so that a trickle of bytes cannot hold a connection for ever.
  std::chrono::milliseconds body_timeout = std::chrono::seconds(300);
  // For a client that takes no byte of its reply.
  std::chrono::milliseconds write_timeout = std::chrono::seconds(300);
  // In an event stream, before a keep-alive is sent.
  std::chrono::milliseconds silence = std::chrono::seconds(10);
  int connections = 8192;
};

// Beyond `connections`, this many are accepted for one short exchange: a refusal, or /health.
inline constexpr int kSurplusConnections = 128;

}  // namespace ternd::http
