#include "engine/base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

namespace ternd {

Descriptor open_or_create(const std::filesystem::path& path, int mode, std::string_view action) {
  Descriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, mode));
  if (!file.is_open()) fail_system_call(action, path);
  return file;
}

bool try_lock_file(const Descriptor& file, const std::filesystem::path& path) {
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return true;
  if (errno != EWOULDBLOCK) fail_system_call("lock", path);
  return false;
}

bool is_file_at(const Descriptor& file, const std::filesystem::path& path) {
  struct stat ours {};
  struct stat named {};
  return fstat(file.get(), &ours) == 0 && stat(path.c_str(), &named) == 0 &&
         ours.st_dev == named.st_dev && ours.st_ino == named.st_ino;
}

}  // namespace ternd
