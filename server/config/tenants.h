#pragma once

#include <string>

namespace ternd {

struct Config;

// No message of these quotes a key.

// `text` is a list in JSON. Throws a PartError.
void set_tenants(Config& config, const std::string& text);

// Keys between commas, and keys on the lines of a file. Any may be given as its hash.
void add_api_keys(Config& config, const std::string& list);
void add_api_key_file(Config& config, const std::string& path);

// Gives those keys a tenant.
void settle_tenants(Config& config);

// Throws an Error for what cannot be a tenant's name or a cache group's.
std::string parse_tenant_name(const std::string& text);

}  // namespace ternd
