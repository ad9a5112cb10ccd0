#pragma once

#include <filesystem>
#include <vector>

#include "server/config/settings.h"

namespace ternd {

// The values in a YAML file. Throws an Error, with the file and the line, for bad syntax and for a
// key that is unknown or repeated.
std::vector<Assignment> read_config_file(const std::filesystem::path& path);

}  // namespace ternd
