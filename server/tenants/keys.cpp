#include "server/tenants/keys.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <charconv>
#include <span>

#include "engine/base/error.h"

namespace ternd {
namespace {

constexpr std::string_view kHashPrefix = "sha256:";

std::string to_hex(std::span<const unsigned char> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

}  // namespace

KeyHash hash_key(std::string_view key) {
  KeyHash hash{};
  if (EVP_Digest(key.data(), key.size(), hash.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    fail("OpenSSL cannot compute SHA-256");
  }
  return hash;
}

std::string format_key_hash(const KeyHash& hash) { return std::string(kHashPrefix) + to_hex(hash); }

std::optional<KeyHash> parse_key_hash(std::string_view text) {
  KeyHash hash{};
  if (!text.starts_with(kHashPrefix) || text.size() != kHashPrefix.size() + 2 * hash.size()) {
    return std::nullopt;
  }
  const char* digits = text.data() + kHashPrefix.size();
  for (unsigned char& byte : hash) {
    if (std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2) return std::nullopt;
    digits += 2;
  }
  return hash;
}

std::string key_id(const KeyHash& hash) { return to_hex(std::span(hash).first(4)); }

std::string generate_key(std::string_view tenant) {
  std::array<unsigned char, 24> secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1) fail("OpenSSL has no random bytes");
  return fmt::format("ternd-{}-{}", key_id(hash_key(tenant)), to_hex(secret));
}

}  // namespace ternd
