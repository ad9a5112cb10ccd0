#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>

namespace ternd::http {

// How many of the largest bodies one owner may have in memory.
inline constexpr size_t kBodiesInTransit = 4;

// A body or a reply above this size is a large task for the workers.
inline constexpr size_t kLargeWorkBytes = 1 << 20;

struct Limits {
  // Each owner's memory for bodies and unsent replies. It does not shrink with `body_bytes`, which
  // says nothing about the size of replies.
  size_t bytes_in_transit() const {
    return kBodiesInTransit * std::max<size_t>(body_bytes, 32 << 20);
  }

  size_t header_bytes = 64 << 10;
  size_t body_bytes = 32 << 20;
  // The time for a whole header, counted from the last reply. It exceeds the 60 s after which load
  // balancers drop an idle connection, so that they close first.
  std::chrono::milliseconds header_timeout = std::chrono::seconds(75);
  // The time for a whole body, so that a trickle of bytes cannot hold a connection for ever.
  std::chrono::milliseconds body_timeout = std::chrono::seconds(300);
  // How long a client may take no byte of its reply.
  std::chrono::milliseconds write_timeout = std::chrono::seconds(300);
  // How long an event stream may be silent before a keep-alive is sent.
  std::chrono::milliseconds silence = std::chrono::seconds(10);
  int connections = 8192;
};

// Beyond `connections`, this many are accepted for one short exchange: a refusal, or /health.
inline constexpr int kSurplusConnections = 128;

}  // namespace ternd::http
