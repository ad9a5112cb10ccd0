#pragma once

#include <filesystem>

namespace ternd {

// Where the installed service keeps its files, whether or not it is installed.
struct ServiceFolders {
  std::filesystem::path settings_file;
  std::filesystem::path state;
  std::filesystem::path cache;
};

ServiceFolders service_folders();

}  // namespace ternd
