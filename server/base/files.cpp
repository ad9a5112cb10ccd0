#include "server/base/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>

#include "engine/base/error.h"

namespace ternd {

namespace fs = std::filesystem;

std::string read_text_file(const fs::path& path) {
  return read_whole_file(path, 4 << 20);  // a model given by mistake must not be read whole
}

std::string read_whole_file(const fs::path& path, int64_t max_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string text;
  std::array<char, 4096> block{};
  while (file.read(block.data(), block.size()) || file.gcount() > 0) {
    text.append(block.data(), file.gcount());
    if (std::ssize(text) > max_bytes) {
      fail("{} is too large: over {} MiB", path.string(), max_bytes >> 20);
    }
  }
  if (!file.eof()) fail_system_call("read", path);
  return text;
}

bool is_absent(const fs::path& path) {
  std::error_code error;
  return fs::status(path, error).type() == fs::file_type::not_found;
}

int64_t size_or_zero(const fs::path& path) {
  std::error_code error;
  const auto size = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(size);
}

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

void write_secret_once(const fs::path& path, std::string_view secret) {
  constexpr int kOwnerOnly = 0600;
  if (size_or_zero(path) > 0) return;
  const Descriptor file = open_or_create(path, kOwnerOnly, "create");
  lock_file(file, path);  // two servers may start at once on one folder
  if (size_or_zero(path) > 0) return;
  if (fchmod(file.get(), kOwnerOnly) == 0 && write_at(file, 0, secret) && fsync(file.get()) == 0) {
    return;
  }
  const int reason = errno;
  unlink(path.c_str());  // the start of a secret would be a secret that is easy to guess
  errno = reason;
  fail_system_call("write", path);
}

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

bool is_locked(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return file.is_open() && !try_lock_file(file, path);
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
