#pragma once

#include <filesystem>
#include <vector>

#include "server/config/config.h"
#include "server/config/settings.h"

namespace ternd {

// A flag beats a TERND_* variable, which beats the file. With an empty `file`, TERND_CONFIG may
// name one. Throws an Error that says where a bad value came from.
Config merge_config(std::vector<Assignment> flags, std::filesystem::path file);

}  // namespace ternd
