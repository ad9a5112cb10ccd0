#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ternd {

struct Recovery {
  int64_t rows = 0;
  std::filesystem::path damaged_file;  // the old ledger, unchanged
};

// Replaces a damaged ledger with one that has every row that can still be reached. Gives nothing
// for a sound one. Throws an Error, as when a server is using the folder.
std::optional<Recovery> recover_ledger(const std::filesystem::path& state_dir);

}  // namespace ternd
