#pragma once

#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <string>
#include <string_view>

#include "kernels/check.h"

namespace ternd::test {

inline constexpr auto kPatience = std::chrono::seconds(60);

// Sends one request to a port on loopback.
class Client {
 public:
  Client(int port, std::string_view request) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval timeout{.tv_sec = kPatience.count()};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    TERND_CHECK(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
    TERND_CHECK(send(socket_, request.data(), request.size(), 0) == std::ssize(request));
  }
  ~Client() { close(socket_); }
  Client(const Client&) = delete;

  // Up to `marker` at least, or with none to the end of the connection.
  std::string read(std::string_view marker = {}) const {
    std::string text;
    while (marker.empty() || text.find(marker) == std::string::npos) {
      char buffer[4096];
      const ssize_t count = recv(socket_, buffer, sizeof buffer, 0);
      EXPECT_GE(count, 0);
      if (count <= 0) break;
      text.append(buffer, count);
    }
    return text;
  }

 private:
  int socket_;
};

}  // namespace ternd::test
