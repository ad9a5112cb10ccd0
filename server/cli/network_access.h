#pragma once

#include "server/config/config.h"
#include "server/tenants/directory.h"

namespace ternd {

// Decides who may use a server that has no tenants and that other machines can reach, and logs it.
// Unless the settings open it, they need a key, which is made once and kept in the state folder.
void settle_network_access(const Config& config, Directory& directory);

}  // namespace ternd
