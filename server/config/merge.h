#pragma once

#include <filesystem>
#include <vector>

#include "server/config/config.h"
#include "server/config/settings.h"

namespace ternd {

// Only a server reads llama-server's variables, and checks the tenants' models.
enum class Purpose { kServing, kOther };

// A flag beats a TERND_* variable, which beats a LLAMA_ARG_* one, which beats the file. With an
// empty `file`, TERND_CONFIG may name one. Throws an Error that says where a bad value came from.
Config merge_config(std::vector<Assignment> flags, std::filesystem::path file,
                    Purpose purpose = Purpose::kServing);

}  // namespace ternd
