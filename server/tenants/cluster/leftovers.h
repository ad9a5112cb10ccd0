#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "server/tenants/cluster/shipper.h"

// A ledger can be moved away while some of its rows are yet to be shipped. They are then copied to
// a small ledger in the state folder, which is deleted once it has been shipped.
namespace ternd {

// Throws an Error.
void keep_leftovers(Database& moved, const std::optional<LedgerRow>& last_shipped);

std::vector<std::filesystem::path> find_leftovers(const std::filesystem::path& state_dir);

}  // namespace ternd
