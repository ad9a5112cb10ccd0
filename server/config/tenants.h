#pragma once

#include <string>

namespace ternd {

struct Config;

// No error from these functions quotes a key.

// `text` is a list in JSON. Throws a PartError.
void set_tenants(Config& config, const std::string& text);

// Gives a tenant to the keys of --api-key and --api-key-file.
void settle_tenants(Config& config);

// Throws an Error for what cannot be a tenant's name or a cache group's.
std::string parse_tenant_name(const std::string& text);

}  // namespace ternd
