#pragma once

#include <filesystem>
#include <memory>

#include "server/config/config.h"
#include "server/tenants/usage/ledger.h"

// The state folder must be usable if the settings name it, or if there are tenants. Otherwise that
// is a warning, since a container may have no home. A newer ledger is always an error.
namespace ternd {

// Creates the folder if need be, closed to other users. Throws an Error.
std::filesystem::path make_state_dir(const Config& config);

// Null after a warning.
std::unique_ptr<Ledger> open_ledger(const Config& config);

// Foresees what `open_ledger` would say, and creates nothing.
void check_ledger(const Config& config);

// Throws an Error if there is none.
std::filesystem::path existing_ledger(const Config& config);

}  // namespace ternd
