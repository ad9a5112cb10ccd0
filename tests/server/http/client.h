#pragma once

#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ternd::test {

inline constexpr auto kPatience = std::chrono::seconds(60);

// Sends one request to a port on loopback. Each system's folder has its calls.
class Client {
 public:
  Client(int port, std::string_view request);
  ~Client();
  Client(const Client&) = delete;

  // Up to `marker` at least, or with none to the end of the connection.
  std::string read(std::string_view marker = {}) const {
    std::string text;
    while (marker.empty() || text.find(marker) == std::string::npos) {
      char buffer[4096];
      const int64_t count = receive(buffer);
      EXPECT_GE(count, 0);
      if (count <= 0) break;
      text.append(buffer, count);
    }
    return text;
  }

 private:
  int64_t receive(std::span<char> buffer) const;

  int socket_;
};

}  // namespace ternd::test
