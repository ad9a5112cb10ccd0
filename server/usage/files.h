#pragma once

#include <filesystem>

namespace ternd {

// A folder that it creates is closed to other users, since the ledger names people and tells when
// they work. Throws an Error.
void create_private_folder(const std::filesystem::path& folder);

}  // namespace ternd
