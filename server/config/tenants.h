#pragma once

#include <string>

namespace ternd {

struct Assignment;
struct Config;

// No error from these functions quotes a key.

// `text` is a list in JSON. Throws a PartError.
void set_tenants(Config& config, const std::string& text);

// Throws an Error, with its place in `tenants`, for a tenant's model that the server does not have.
void check_tenant_models(const Config& config, const Assignment& tenants);

// Gives a tenant to the keys of --api-key and --api-key-file.
void settle_tenants(Config& config);

// Throws an Error for what cannot be a tenant's name or a cache group's.
std::string parse_tenant_name(const std::string& text);

}  // namespace ternd
