#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "server/config/settings.h"

namespace ternd {

// The values in a YAML file. Throws an Error, with the file and the line, for bad syntax and for a
// key that is unknown or repeated.
std::vector<Assignment> read_config_file(const std::filesystem::path& path);

// Reads a variable that holds the list of models, in JSON or YAML. Throws in the same way.
Assignment read_model_list(const std::string& variable, const std::string& text);

}  // namespace ternd
