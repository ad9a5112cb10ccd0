#pragma once

#include <filesystem>

// Where this process keeps its files, unless a setting says otherwise. All but the last give an
// empty path if the account has no such folder.
namespace ternd {

std::filesystem::path home_folder();
std::filesystem::path default_cache_folder();
std::filesystem::path default_state_folder();

// For temporary files that may take many gigabytes.
std::filesystem::path scratch_folder();

}  // namespace ternd
