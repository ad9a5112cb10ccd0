#include "server/base/user_folders.h"

#include <shlobj.h>

#include <array>

#include "engine/base/error.h"
#include "engine/base/values.h"
#include "server/base/service_folders.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

// The service sets the variable for itself, as systemd does for the unit.
fs::path local_folder(const std::string& variable, const fs::path& name) {
  if (const auto folder = environment_variable(variable)) return *folder;
  const auto base = environment_variable("LOCALAPPDATA");
  return base ? fs::path(*base) / "ternd" / name : fs::path();
}

}  // namespace

fs::path home_folder() { return environment_variable("USERPROFILE").value_or(""); }

fs::path default_cache_folder() { return local_folder("CACHE_DIRECTORY", "cache"); }

fs::path default_state_folder() { return local_folder("STATE_DIRECTORY", "state"); }

fs::path scratch_folder() { return fs::temp_directory_path(); }

// The system is asked, since the service's variables need not be those of whoever installed it.
ServiceFolders service_folders() {
  std::array<wchar_t, MAX_PATH> found{};
  if (FAILED(SHGetFolderPathW(nullptr, CSIDL_COMMON_APPDATA, nullptr, SHGFP_TYPE_CURRENT,
                              found.data()))) {
    fail("cannot find the folder ProgramData");
  }
  const fs::path base = found.data();
  return {base / "ternd" / "ternd.yaml", base / "ternd" / "state", base / "ternd" / "cache"};
}

std::string_view administrator_name() { return "an administrator"; }

}  // namespace ternd
