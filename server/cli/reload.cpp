#include "server/cli/reload.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <set>

#include "engine/base/values.h"

namespace ternd {
namespace {

void add_changed_keys(const Config& from, const Config& to, std::set<std::string>& keys) {
  for (const auto& [key, choice] : from.choices) {
    const auto other = to.choices.find(key);
    if (other == to.choices.end() || other->second.text != choice.text) keys.insert(key);
  }
}

void warn_of_other_changes(const Config& running, const Config& fresh) {
  std::set<std::string> keys;
  add_changed_keys(running, fresh, keys);
  add_changed_keys(fresh, running, keys);
  keys.erase("tenants");
  if (!keys.empty()) spdlog::warn("only a restart changes {}", fmt::join(keys, ", "));
}

}  // namespace

bool reload_tenants(const std::function<Config()>& read_config, const Config& running,
                    Accounts& accounts) {
  try {
    const Config fresh = read_config();
    if (!fresh.tenants.empty() && !accounts.ledger) {
      fail(
          "tenants need a usage ledger, and this server has none; repair the state folder and "
          "restart");
    }
    accounts.directory.replace(fresh.tenants);
    warn_of_other_changes(running, fresh);
    spdlog::info("reloaded: {}", describe_tenants(fresh.tenants));
    return true;
  } catch (const std::exception& error) {
    spdlog::error("not reloaded, so the old settings stay: {}", printable(error.what()));
    return false;
  }
}

bool reload_certificate(const Config& running, Server& server) {
  if (!running.server.tls.are_given()) return true;
  try {
    server.reload_certificate();
    spdlog::info("certificate: read again from {}", running.server.tls.certificate.string());
    return true;
  } catch (const std::exception& error) {
    spdlog::error("the old certificate stays: {}", printable(error.what()));
    return false;
  }
}

std::string describe_tenants(const std::vector<Tenant>& tenants) {
  if (tenants.empty()) return "no tenants, so clients on loopback need no key";
  size_t keys = 0;
  for (const Tenant& tenant : tenants) keys += tenant.keys.size();
  return fmt::format("{} tenant{} with {} key{}", tenants.size(), tenants.size() == 1 ? "" : "s",
                     keys, keys == 1 ? "" : "s");
}

}  // namespace ternd
