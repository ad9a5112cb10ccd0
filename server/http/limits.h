#pragma once

#include <chrono>
#include <cstddef>

namespace ternd::http {

struct Limits {
  size_t header_bytes = 64 << 10;
  size_t body_bytes = 32 << 20;
  // For a whole header, counted from the last reply, and between two parts of a body. Above the
  // 60 s after which load balancers drop an idle connection, so that they close first.
  std::chrono::milliseconds read_timeout = std::chrono::seconds(75);
  // For a client that takes no byte of its reply.
  std::chrono::milliseconds write_timeout = std::chrono::seconds(300);
  // In an event stream, before a keep-alive is sent.
  std::chrono::milliseconds silence = std::chrono::seconds(10);
};

}  // namespace ternd::http
