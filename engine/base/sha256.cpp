#include "engine/base/sha256.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <memory>

#include "engine/base/digits.h"
#include "engine/base/error.h"

namespace ternd {

Sha256 sha256_of(std::initializer_list<std::span<const std::byte>> parts) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  bool is_good = context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1;
  for (const std::span<const std::byte> part : parts) {
    is_good = is_good && EVP_DigestUpdate(context.get(), part.data(), part.size()) == 1;
  }
  Sha256 digest{};
  if (!is_good || EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) != 1) {
    fail("OpenSSL cannot compute SHA-256");
  }
  return digest;
}

Sha256 sha256_of(std::string_view text) { return sha256_of({std::as_bytes(std::span(text))}); }

std::string to_hex(std::span<const uint8_t> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::optional<Sha256> sha256_from_hex(std::string_view text) {
  Sha256 digest{};
  if (text.size() != 2 * digest.size()) return std::nullopt;
  for (size_t i = 0; i < digest.size(); ++i) {
    const std::optional<uint8_t> byte = read_digits<uint8_t>(text.substr(2 * i, 2), 16);
    if (!byte) return std::nullopt;
    digest[i] = *byte;
  }
  return digest;
}

}  // namespace ternd
