#pragma once

#include <filesystem>
#include <memory>

#include "server/config/config.h"
#include "server/tenants/usage/ledger.h"

// The state folder must be usable if the settings name it, or if there are tenants or a cluster.
// Otherwise that is a warning, since a container may have no home. A newer ledger is always an
// error.
namespace ternd {

// Creates the folder if need be, closed to other users. Throws an Error.
std::filesystem::path make_state_dir(const Config& config);

// Gives null if the folder is unusable and that is only a warning.
std::unique_ptr<Ledger> open_ledger(const Config& config);

// Fails or warns as `open_ledger` would, but creates nothing.
void check_ledger(const Config& config);

// Gives the ledger's path, or throws an Error if there is no ledger.
std::filesystem::path existing_ledger(const Config& config);

}  // namespace ternd
