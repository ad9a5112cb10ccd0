#include "server/base/user_folders.h"

#include "engine/base/values.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

// Gives an empty path if neither variable is set and there is no home folder.
fs::path default_folder(const std::string& systemd_variable, const std::string& xdg_variable,
                        const fs::path& in_home) {
  if (const auto folders = environment_variable(systemd_variable)) {
    return folders->substr(0, folders->find(':'));  // systemd may list several
  }
  if (const auto base = environment_variable(xdg_variable)) return fs::path(*base) / "ternd";
  if (const auto home = environment_variable("HOME")) return *home / in_home / "ternd";
  return {};
}

}  // namespace

fs::path home_folder() { return environment_variable("HOME").value_or(""); }

fs::path default_cache_folder() {
  return default_folder("CACHE_DIRECTORY", "XDG_CACHE_HOME", ".cache");
}

fs::path default_state_folder() {
  return default_folder("STATE_DIRECTORY", "XDG_STATE_HOME", ".local/state");
}

// /tmp is often in memory.
fs::path scratch_folder() { return environment_variable("TMPDIR").value_or("/var/tmp"); }

}  // namespace ternd
