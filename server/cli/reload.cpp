#include "server/cli/reload.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include "engine/base/values.h"
#include "server/cli/model_list.h"
#include "server/config/changes.h"

namespace ternd {

Reloader::Reloader(std::function<Config()> read_config, const Config& running, Accounts& accounts,
                   ModelKeeper& models)
    : read_config_(std::move(read_config)),
      running_(running),
      applied_(running),
      accounts_(accounts),
      models_(models) {}

// What needs a restart does not reach a model that is loaded before then.
std::vector<Config> Reloader::models_of(const Config& fresh) const {
  if (fresh.model.empty() && !has_several_models(fresh)) fail("they name no model");
  std::vector<Config> models = list_models(fresh);
  for (Config& model : models) {
    model.threads = running_.threads;
    model.memory.reserve_bytes = running_.memory.reserve_bytes;
    model.server = running_.server;
  }
  return models;
}

bool Reloader::reload() try {
  Config fresh = read_config_();
  if (!fresh.tenants.empty() && !accounts_.ledger) {
    fail(
        "tenants need a usage ledger, and this server has none; repair the state folder and "
        "restart");
  }
  std::vector<Config> models = models_of(fresh);
  accounts_.directory.replace(fresh.tenants);
  for (const std::string& change : describe_changes(applied_, fresh)) {
    spdlog::info("changed: {}", printable(change));
  }
  models_.reload(std::move(models), !has_several_models(fresh));
  if (const auto keys = keys_that_need_restart(running_, fresh); !keys.empty()) {
    spdlog::warn("only a restart changes {}", fmt::join(keys, ", "));
  }
  spdlog::info("reloaded: {}", describe_tenants(fresh.tenants));
  applied_ = std::move(fresh);
  return true;
} catch (const std::exception& error) {
  spdlog::error("not reloaded, so the old settings stay: {}", printable(error.what()));
  return false;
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
