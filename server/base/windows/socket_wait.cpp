#include "server/base/socket_wait.h"

#include <winsock2.h>

namespace ternd {

// Before version 2004 of Windows 10, WSAPoll does not report a connection that has failed.
void wait_for_socket(int socket, bool also_to_write, std::chrono::milliseconds patience) {
  fd_set readable{1, {static_cast<SOCKET>(socket)}};
  fd_set writable = readable;
  fd_set failed = readable;
  const auto count = static_cast<long>(patience.count());
  const timeval timeout{.tv_sec = count / 1000, .tv_usec = count % 1000 * 1000};
  select(0, &readable, also_to_write ? &writable : nullptr, &failed, &timeout);
}

}  // namespace ternd
