#pragma once

#include <filesystem>
#include <memory>
#include <mutex>

struct ssl_st;
struct ssl_ctx_st;

namespace ternd::http {

// Both files are PEM, and they may be the same file.
struct TlsFiles {
  std::filesystem::path certificate;  // followed by its chain
  std::filesystem::path key;

  bool are_given() const { return !certificate.empty(); }
};

using TlsSession = std::unique_ptr<ssl_st, void (*)(ssl_st*)>;

// A server's certificate and key. Thread-safe.
class Tls {
 public:
  // Throws an Error that names the file at fault.
  explicit Tls(TlsFiles files);

  // Reads the files again, for later sessions. If it throws an Error, nothing has changed.
  void reload();

  // The state of one connection, with the certificate as it is now.
  TlsSession new_session() const;

 private:
  const TlsFiles files_;
  mutable std::mutex mutex_;
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace ternd::http
