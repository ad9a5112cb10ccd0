#pragma once

#include <cstdint>
#include <filesystem>

namespace ternd {

// Moves the rows that ended before a time to another ledger, which is made if need be, and returns
// how many requests they are. Safe beside a server that writes. If it is cut short, some rows are
// in both files until it is run again. Throws an Error.
int64_t archive_usage(const std::filesystem::path& ledger, int64_t before_ms,
                      const std::filesystem::path& archive);

}  // namespace ternd
