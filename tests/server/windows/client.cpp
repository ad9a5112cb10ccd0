#include "tests/server/http/client.h"

#include <winsock2.h>

#include "kernels/check.h"

namespace ternd::test {

// The server's Asio has started Winsock.
Client::Client(int port, std::string_view request) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
  const DWORD timeout = std::chrono::milliseconds(kPatience).count();
  setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, reinterpret_cast<const char*>(&timeout),
             sizeof timeout);
  sockaddr_in address{AF_INET, htons(port)};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  TERND_CHECK(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
  TERND_CHECK(send(socket_, request.data(), request.size(), 0) == std::ssize(request));
}

Client::~Client() { closesocket(socket_); }

int64_t Client::receive(std::span<char> buffer) const {
  return recv(socket_, buffer.data(), buffer.size(), 0);
}

}  // namespace ternd::test
