#pragma once

// When a file was last written, as finely as its file system keeps it. On Windows,
// std::filesystem::last_write_time has only whole seconds.

#include <filesystem>
#include <optional>

namespace ternd {

// Gives nothing if the file cannot be asked, as when it is absent.
std::optional<std::filesystem::file_time_type> write_time_of(const std::filesystem::path& path);

// If it fails, it sets errno.
bool set_write_time(const std::filesystem::path& path, std::filesystem::file_time_type time);

}  // namespace ternd
