#include "server/http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <new>
#include <system_error>

#include "engine/base/error.h"

namespace ternd::http {
namespace {

// The first of OpenSSL's errors is the cause.
std::string take_openssl_error() {
  const unsigned long error = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(error)) return std::generic_category().message(ERR_GET_REASON(error));
  const char* reason = ERR_reason_error_string(error);
  return fmt::format("it must be PEM, with no passphrase ({})",
                     reason != nullptr ? reason : "unknown error");
}

std::shared_ptr<SSL_CTX> load_context(const TlsFiles& files) {
  std::shared_ptr<SSL_CTX> owner(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr) throw std::bad_alloc();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  // OpenSSL would ask for a passphrase on the terminal, and wait.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  ERR_clear_error();
  // The key comes first, so that a mismatch is left for the last check to name.
  if (SSL_CTX_use_PrivateKey_file(context, files.key.string().c_str(), SSL_FILETYPE_PEM) != 1) {
    fail("cannot use the key {}: {}", files.key.string(), take_openssl_error());
  }
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.string().c_str()) != 1) {
    fail("cannot use the certificate {}: {}", files.certificate.string(), take_openssl_error());
  }
  if (SSL_CTX_check_private_key(context) != 1) {
    fail("{} is not the key of the certificate {}", files.key.string(), files.certificate.string());
  }
  return owner;
}

}  // namespace

Tls::Tls(TlsFiles files) : files_(std::move(files)), context_(load_context(files_)) {}

void Tls::reload() {
  std::shared_ptr<SSL_CTX> fresh = load_context(files_);
  const std::lock_guard lock(mutex_);
  context_.swap(fresh);
}

TlsSession Tls::new_session() const {
  const std::lock_guard lock(mutex_);
  TlsSession session(SSL_new(context_.get()), SSL_free);
  if (!session) throw std::bad_alloc();
  return session;
}

}  // namespace ternd::http
