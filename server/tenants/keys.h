#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/tenants/tenant.h"

namespace ternd {

KeyHash hash_key(std::string_view key);

// "sha256:" and 64 hexadecimal digits.
std::string format_key_hash(const KeyHash& hash);
std::optional<KeyHash> parse_key_hash(std::string_view text);

// What names a key in the log and the ledger: the first 8 digits of its hash.
std::string key_id(const KeyHash& hash);

// A new secret, after a tag that all of the tenant's keys share. The tag's length is fixed, so that
// a load balancer can send a tenant to the server that has its cache.
std::string generate_key(std::string_view tenant);

}  // namespace ternd
