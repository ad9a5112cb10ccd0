#include "tests/server/http/client.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernels/check.h"

namespace ternd::test {

Client::Client(int port, std::string_view request) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  const timeval timeout{.tv_sec = kPatience.count()};
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  TERND_CHECK(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  TERND_CHECK(send(socket_, request.data(), request.size(), 0) == std::ssize(request));
}

Client::~Client() { close(socket_); }

int64_t Client::receive(std::span<char> buffer) const {
  return recv(socket_, buffer.data(), buffer.size(), 0);
}

}  // namespace ternd::test
