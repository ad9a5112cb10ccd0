#pragma once

#include <filesystem>
#include <string_view>

#include "engine/base/descriptor.h"

namespace ternd {

// Opens for reading and writing. Throws an Error that says "cannot ACTION PATH".
Descriptor open_or_create(const std::filesystem::path& path, int mode,
                          std::string_view action = "open");

// The lock excludes other processes, and lasts until the descriptor is closed. Gives false if
// another holds it, and throws an Error for any other failure.
bool try_lock_file(const Descriptor& file, const std::filesystem::path& path);

// Whether `path` still leads to the file that is open.
bool is_file_at(const Descriptor& file, const std::filesystem::path& path);

}  // namespace ternd
