#include "server/cli/reload.h"

#include <fmt/format.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/base/values.h"
#include "server/cli/model_list.h"
#include "server/config/changes.h"

namespace ternd {

Reloader::Reloader(std::function<Config()> read_config, const Config& running, Accounts& accounts,
                   ModelKeeper& models, Server& server)
    : read_config_(std::move(read_config)),
      running_(running),
      applied_(running),
      accounts_(accounts),
      models_(models),
      server_(server) {}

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

void Reloader::begin() {
  faults_.clear();
  const bool has_certificate = reload_certificate();
  awaits_models_ = reload_settings();
  server_.count_reload(has_certificate && awaits_models_);
}

std::optional<std::string> Reloader::outcome() const {
  std::vector<std::string> faults = faults_;
  if (awaits_models_) {
    const auto failures = models_.registry().settled_failures();
    if (!failures) return std::nullopt;
    for (const auto& [name, cause] : *failures) {
      if (found_models_.contains(name)) continue;
      faults.push_back(printable(fmt::format("the model {} could not be loaded: {}", name, cause)));
    }
  }
  return fmt::format("{}", fmt::join(faults, "; "));
}

// The files keep the names that they had at the start.
bool Reloader::reload_certificate() try {
  if (!running_.server.tls.are_given()) return true;
  server_.reload_certificate();
  spdlog::info("certificate: read again from {}", running_.server.tls.certificate.string());
  return true;
} catch (const std::exception& error) {
  spdlog::error(faults_.emplace_back("the old certificate stays: " + printable(error.what())));
  return false;
}

bool Reloader::reload_settings() try {
  Config fresh = read_config_();
  if (!fresh.tenants.empty() && !accounts_.ledger) {
    fail(
        "tenants need a usage ledger, and this server has none; repair the state folder and "
        "restart");
  }
  std::vector<Config> models = models_of(fresh);
  // Planning takes a while, during which the registry still has the old models.
  accounts_.directory.replace(with_old_models(fresh.tenants, tenants_of(applied_)));
  for (const std::string& change : describe_changes(applied_, fresh)) {
    spdlog::info("changed: {}", printable(change));
  }
  found_models_.clear();
  for (const Config& model : models) {
    if (is_from_folder(model)) found_models_.insert(model.model_name);
  }
  models_.reload(std::move(models), !has_several_models(fresh));
  accounts_.directory.replace(tenants_of(fresh));
  if (const auto keys = keys_that_need_restart(running_, fresh); !keys.empty()) {
    spdlog::warn("only a restart changes {}", fmt::join(keys, ", "));
    faults_.push_back(
        fmt::format("the rest was applied, but only a restart changes {}", fmt::join(keys, ", ")));
  }
  spdlog::info("reloaded: {}", describe_tenants(fresh.tenants));
  applied_ = std::move(fresh);
  return true;
} catch (const std::exception& error) {
  spdlog::error("not reloaded, so the old settings stay: {}", printable(error.what()));
  faults_.push_back("the old settings stay: " + printable(error.what()));
  return false;
}

std::vector<Tenant> tenants_of(const Config& config) {
  std::vector<Tenant> tenants = config.tenants;
  if (has_several_models(config)) return tenants;
  for (Tenant& tenant : tenants) tenant.models.clear();
  return tenants;
}

std::vector<Tenant> with_old_models(std::vector<Tenant> fresh, const std::vector<Tenant>& old) {
  for (Tenant& tenant : fresh) {
    const auto twin = std::ranges::find(old, tenant.name, &Tenant::name);
    if (twin == old.end() || tenant.models.empty()) continue;
    if (twin->models.empty()) tenant.models.clear();  // which allows all
    tenant.models.insert(tenant.models.end(), twin->models.begin(), twin->models.end());
  }
  return fresh;
}

std::string describe_tenants(const std::vector<Tenant>& tenants) {
  if (tenants.empty()) return "no tenants, so clients on loopback need no key";
  size_t keys = 0;
  for (const Tenant& tenant : tenants) keys += tenant.keys.size();
  return fmt::format("{} tenant{} with {} key{}", tenants.size(), tenants.size() == 1 ? "" : "s",
                     keys, keys == 1 ? "" : "s");
}

}  // namespace ternd
