#pragma once

#include <functional>

#include "server/config/config.h"
#include "server/tenants/accounts.h"

namespace ternd {

// Reads the settings again, and gives `accounts` their tenants. Logs what happened, and which
// settings differ from `running` but need a restart. Returns false if nothing was applied.
bool reload_tenants(const std::function<Config()>& read_config, const Config& running,
                    Accounts& accounts);

// Reads the certificate's files again, if there is one, under the names that they had at the start.
// Logs what happened, and returns false if the old certificate stays.
bool reload_certificate(const Config& running, Server& server);

// Such as "2 tenants with 3 keys".
std::string describe_tenants(const std::vector<Tenant>& tenants);

}  // namespace ternd
