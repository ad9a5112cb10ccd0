#pragma once

#include <cstdint>
#include <filesystem>

#include "engine/base/descriptor.h"
#include "server/hub/remote_file.h"

namespace ternd::hub {

// 0 for a file that does not exist.
int64_t size_or_zero(const std::filesystem::path& path);

// Whether the file at `path` has the size of `expected` and, if it has one, the checksum.
bool matches(const std::filesystem::path& path, const RemoteFile& expected,
             const Progress& progress);

// Waits for an exclusive lock between processes, which lasts until the result is closed.
[[nodiscard]] Descriptor lock_file(const std::filesystem::path& path);

}  // namespace ternd::hub
