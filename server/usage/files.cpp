#include "server/usage/files.h"

#include "engine/error.h"

namespace ternd {

namespace fs = std::filesystem;

void create_private_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) {
    fs::permissions(folder, fs::perms::others_all, fs::perm_options::remove, error);
  } else if (error) {
    fail("cannot create {}: {}", folder.string(), error.message());
  }
}

}  // namespace ternd
