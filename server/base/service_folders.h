#pragma once

#include <filesystem>
#include <string_view>

namespace ternd {

// Where the installed service keeps its files, whether or not it is installed.
struct ServiceFolders {
  std::filesystem::path settings_file;
  std::filesystem::path state;
  std::filesystem::path cache;
};

ServiceFolders service_folders();

// Who can open the service's folders, as a message names them: "root" on Linux.
std::string_view administrator_name();

}  // namespace ternd
