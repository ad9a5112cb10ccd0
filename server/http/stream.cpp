#include "server/http/stream.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cerrno>

namespace ternd::http {
namespace {

Transfer socket_result(ssize_t result, Transfer::Status if_blocked) {
  if (result > 0) return {Transfer::Status::kMoved, static_cast<size_t>(result)};
  const bool is_blocked = result < 0 && (errno == EAGAIN || errno == EINTR);
  return {is_blocked ? if_blocked : Transfer::Status::kEnded};
}

// A client whose URL starts with http:// would otherwise see only a connection that was reset.
void explain_https(int socket) {
  constexpr std::string_view kReply =
      "HTTP/1.1 400 Bad Request\r\nContent-Type: application/json\r\nConnection: close\r\n\r\n"
      R"({"error":{"message":"This port speaks HTTPS: start the URL with https://.",)"
      R"("type":"invalid_request_error","param":null,"code":"invalid_http"}})";
  // Input that is left unread would turn the close into a reset.
  constexpr size_t kMostDiscardedBytes = 1 << 20;
  recv(socket, nullptr, kMostDiscardedBytes, MSG_TRUNC);
  send(socket, kReply.data(), kReply.size(), MSG_NOSIGNAL);
  shutdown(socket, SHUT_WR);
}

}  // namespace

Wire::Wire(int socket, const Tls* tls)
    : socket_(socket),
      session_(tls != nullptr ? tls->accept(socket) : TlsSession(nullptr, nullptr)) {}

Transfer Wire::read(std::span<char> room) {
  if (!session_) {
    return socket_result(recv(socket_, room.data(), room.size(), 0), Transfer::Status::kNeedsInput);
  }
  size_t bytes = 0;
  ERR_clear_error();  // the thread's queue may hold another connection's
  const int result = SSL_read_ex(session_.get(), room.data(), room.size(), &bytes);
  return tls_result(result, bytes);
}

Transfer Wire::write(std::string_view bytes) {
  if (!session_) {
    return socket_result(send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL),
                         Transfer::Status::kNeedsRoom);
  }
  size_t written = 0;
  ERR_clear_error();
  const int result = SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &written);
  return tls_result(result, written);
}

void Wire::end_output() {
  if (session_) SSL_shutdown(session_.get());
  shutdown(socket_, SHUT_WR);
}

Transfer Wire::tls_result(int result, size_t bytes) const {
  switch (SSL_get_error(session_.get(), result)) {
    case SSL_ERROR_NONE: return {Transfer::Status::kMoved, bytes};
    case SSL_ERROR_WANT_READ: return {Transfer::Status::kNeedsInput};
    case SSL_ERROR_WANT_WRITE: return {Transfer::Status::kNeedsRoom};
    default: break;
  }
  if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST) explain_https(socket_);
  return {Transfer::Status::kEnded};
}

}  // namespace ternd::http
