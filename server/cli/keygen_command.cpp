#include "server/cli/commands.h"

#include <fmt/core.h>

#include <boost/json/value.hpp>
#include <memory>

#include "engine/base/json.h"
#include "server/config/tenants.h"
#include "server/tenants/keys.h"

namespace ternd {
namespace {

struct KeygenOptions {
  std::string tenant{kDefaultTenant};
  bool as_json = false;
};

void print_new_key(const KeygenOptions& options) {
  namespace json = boost::json;
  const std::string key = generate_key(options.tenant);
  const std::string hash = format_key_hash(hash_key(key));
  if (options.as_json) {
    const json::object report{{"tenant", options.tenant}, {"key", key}, {"hash", hash}};
    fmt::print("{}\n", json_text(report));
    return;
  }
  fmt::print(
      "The key, which is not stored anywhere:\n\n{}\n\n"
      "For the configuration file:\n\ntenants:\n  - name: {}\n    keys: [\"{}\"]\n",
      key, json_text(json::string(options.tenant)), hash);
}

}  // namespace

Command keygen_command() {
  const auto options = std::make_shared<KeygenOptions>();
  const auto set_tenant = [options](const std::string& name) {
    options->tenant = parse_tenant_name(name);
  };
  return {.name = "keygen",
          .summary = "Make an API key for a tenant, and its hash for the configuration",
          .example = "ternd keygen --tenant research",
          .options = {{"--tenant", "NAME", "The tenant (default: default)", set_tenant},
                      {"name", "NAME", "Another way to give --tenant", set_tenant},
                      {"--json", "", "Report in JSON",
                       [options](const std::string&) { options->as_json = true; }}},
          .run = [options] { print_new_key(*options); }};
}

}  // namespace ternd
