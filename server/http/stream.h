#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "server/http/tls.h"

namespace ternd::http {

struct Transfer {
  enum class Status { kMoved, kNeedsInput, kNeedsRoom, kEnded };

  Status status;
  size_t bytes = 0;
};

// Moves bytes over a non-blocking socket, in the clear or through TLS, and never waits. So the code
// above it is the same for both. It may not be used once the socket is closed.
class Wire {
 public:
  // `tls` may be null.
  Wire(int socket, const Tls* tls);

  Transfer read(std::span<char> room);

  // If it moves nothing, the next call must have the same bytes.
  Transfer write(std::string_view bytes);

  void end_output();

 private:
  Transfer tls_result(int result, size_t bytes) const;

  int socket_;
  TlsSession session_;
};

}  // namespace ternd::http
