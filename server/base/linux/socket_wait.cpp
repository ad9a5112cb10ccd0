#include "server/base/socket_wait.h"

#include <poll.h>

namespace ternd {

void wait_for_socket(int socket, bool also_to_write, std::chrono::milliseconds patience) {
  pollfd watched{.fd = socket, .events = POLLIN};
  if (also_to_write) watched.events |= POLLOUT;
  poll(&watched, 1, static_cast<int>(patience.count()));
}

}  // namespace ternd
