#include "server/tenants/keys.h"

#include <fmt/format.h>
#include <openssl/rand.h>

#include <span>

#include "engine/base/error.h"
#include "engine/base/sha256.h"

namespace ternd {
namespace {

constexpr std::string_view kHashPrefix = "sha256:";

}  // namespace

KeyHash hash_key(std::string_view key) { return sha256_of(key); }

std::string format_key_hash(const KeyHash& hash) { return std::string(kHashPrefix) + to_hex(hash); }

std::optional<KeyHash> parse_key_hash(std::string_view text) {
  if (!text.starts_with(kHashPrefix)) return std::nullopt;
  return sha256_from_hex(text.substr(kHashPrefix.size()));
}

std::string key_id(const KeyHash& hash) { return to_hex(std::span(hash).first(4)); }

std::string generate_key(std::string_view tenant) {
  std::array<unsigned char, 24> secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1) fail("OpenSSL has no random bytes");
  return fmt::format("ternd-{}-{}", key_id(hash_key(tenant)), to_hex(secret));
}

}  // namespace ternd
