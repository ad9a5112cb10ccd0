#include "server/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "engine/base/error.h"

namespace ternd {

namespace fs = std::filesystem;

void check_writable(const fs::path& path) {
  if (access(path.c_str(), W_OK) != 0) fail_system_call("write to", path);
}

void create_private_folder(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) {
    fs::permissions(folder, fs::perms::others_all, fs::perm_options::remove, error);
  } else if (error) {
    fail("cannot create {}: {}", folder.string(), error.message());
  }
}

bool restrict_to_owner(const fs::path& path) { return chmod(path.c_str(), S_IRUSR | S_IWUSR) == 0; }

void protect_new_database(const fs::path& /*path*/) {}

void copy_owner_and_mode(const fs::path& from, const fs::path& to) {
  struct stat status {};
  if (stat(from.c_str(), &status) != 0 || chown(to.c_str(), status.st_uid, status.st_gid) != 0 ||
      chmod(to.c_str(), status.st_mode & 0777) != 0) {
    fail_system_call("set the owner of", to);
  }
}

void lock_file(const Descriptor& file, const fs::path& path) {
  if (!file.is_open() || flock(file.get(), LOCK_EX) != 0) fail_system_call("lock", path);
}

Descriptor lock_folder(const fs::path& folder) {
  Descriptor opened(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  lock_file(opened, folder);
  return opened;
}

bool reserve_disk(const Descriptor& file, size_t offset, size_t bytes) {
  errno = posix_fallocate(file.get(), static_cast<off_t>(offset), static_cast<off_t>(bytes));
  return errno == 0;
}

bool write_at(const Descriptor& file, size_t offset, std::string_view bytes) {
  return pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) ==
         std::ssize(bytes);
}

bool truncate_file(const Descriptor& file, size_t bytes) {
  return ftruncate(file.get(), static_cast<off_t>(bytes)) == 0;
}

Descriptor identify_file(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_PATH | O_CLOEXEC));
}

bool is_deleted(const Descriptor& file) {
  struct stat status {};
  return fstat(file.get(), &status) != 0 || status.st_nlink == 0;
}

}  // namespace ternd
