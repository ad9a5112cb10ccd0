#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/cli/model_keeper.h"
#include "server/config/config.h"
#include "server/tenants/accounts.h"

namespace ternd {

// Applies what a reload may change: the certificate, the tenants and the models.
class Reloader {
 public:
  // Borrows the last four. `running` is what the server started with.
  Reloader(std::function<Config()> read_config, const Config& running, Accounts& accounts,
           ModelKeeper& models, Server& server);

  // Logs what changed, and which settings need a restart. It returns before any model is loaded.
  void begin();

  // Gives nothing while the last reload waits for a model. After that it says which of the new
  // settings do not hold, and why; the text is empty if they all do.
  std::optional<std::string> outcome() const;

 private:
  bool reload_certificate();
  bool reload_settings();
  std::vector<Config> models_of(const Config& fresh) const;

  std::function<Config()> read_config_;
  const Config& running_;
  Config applied_;
  Accounts& accounts_;
  ModelKeeper& models_;
  Server& server_;
  std::vector<std::string> faults_;  // of the last reload
  bool awaits_models_ = false;
  std::set<std::string> found_models_;  // those of --models-dir, which the settings do not name
};

// The tenants of the settings. With a sole model their lists of models are dropped: each can only
// name that model, whose name changes some time after a reload, or never if the new one fails.
std::vector<Tenant> tenants_of(const Config& config);

// Gives `fresh`, where each tenant may also use the models that it could in `old`.
std::vector<Tenant> with_old_models(std::vector<Tenant> fresh, const std::vector<Tenant>& old);

// Such as "2 tenants with 3 keys".
std::string describe_tenants(const std::vector<Tenant>& tenants);

}  // namespace ternd
