#pragma once

#include <functional>

#include "server/cli/model_keeper.h"
#include "server/config/config.h"
#include "server/tenants/accounts.h"

namespace ternd {

// Applies what SIGHUP may change of the settings: the tenants and the models.
class Reloader {
 public:
  // Borrows the last three. `running` is what the server started with.
  Reloader(std::function<Config()> read_config, const Config& running, Accounts& accounts,
           ModelKeeper& models);

  // Logs what changed, and which settings need a restart. Returns false if nothing was applied.
  bool reload();

 private:
  std::vector<Config> models_of(const Config& fresh) const;

  std::function<Config()> read_config_;
  const Config& running_;
  Config applied_;
  Accounts& accounts_;
  ModelKeeper& models_;
};

// The tenants of the settings. With a sole model their lists of models are dropped: each can only
// name that model, whose name changes some time after a reload, or never if the new one fails.
std::vector<Tenant> tenants_of(const Config& config);

// Gives `fresh`, where each tenant may also use the models that it could in `old`.
std::vector<Tenant> with_old_models(std::vector<Tenant> fresh, const std::vector<Tenant>& old);

// Reads the certificate's files again, if there is one, under the names that they had at the start.
// Logs what happened, and returns false if the old certificate stays.
bool reload_certificate(const Config& running, Server& server);

// Such as "2 tenants with 3 keys".
std::string describe_tenants(const std::vector<Tenant>& tenants);

}  // namespace ternd
