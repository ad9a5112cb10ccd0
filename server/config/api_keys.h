#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "server/tenants/tenant.h"

// No error from these functions quotes a key. Any key may be given as its hash.
namespace ternd {

struct Config;

// `list` has keys between commas, and the file has one on each line.
void add_api_keys(Config& config, const std::string& list);
void add_api_key_file(Config& config, const std::string& path);

// Gives at least one key. Throws an Error that gives the number of a line that could mean two
// things.
std::vector<KeyHash> read_key_file(const std::filesystem::path& path);

// Reads "sha256:HEX", in either case. Throws an Error.
KeyHash parse_listed_hash(std::string_view text);

}  // namespace ternd
