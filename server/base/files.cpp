#include "server/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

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

Descriptor lock_folder(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.is_open() || flock(lock.get(), LOCK_EX) != 0) fail_system_call("lock", folder);
  return lock;
}

bool is_absent(const fs::path& path) {
  std::error_code error;
  return fs::status(path, error).type() == fs::file_type::not_found;
}

bool is_file_at(const Descriptor& file, const fs::path& path) {
  struct stat ours {};
  struct stat named {};
  return fstat(file.get(), &ours) == 0 && stat(path.c_str(), &named) == 0 &&
         ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

bool has_name(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

fs::path with_suffix(fs::path path, std::string_view suffix) { return path += suffix; }

fs::path name_beside(const fs::path& ledger, std::string_view label) {
  for (int number = 1;; ++number) {
    fs::path path = fs::path(ledger).replace_extension(fmt::format("{}-{}.db", label, number));
    if (std::error_code ignored; !fs::exists(path, ignored)) return path;
  }
}

}  // namespace ternd
