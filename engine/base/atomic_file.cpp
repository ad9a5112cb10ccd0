#include "engine/base/atomic_file.h"

#include <fcntl.h>

#include <cstdio>
#include <random>

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kFileMode = 0666;  // less the umask

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// This link is the only way for an ordinary user to refer to a file that has no name.
std::string proc_link(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

Descriptor open_unnamed(const fs::path& folder) {
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kFileMode));
  if (!file.is_open() || access(proc_link(file).c_str(), F_OK) != 0) return Descriptor();
  return file;
}

void rename_durably(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_system_call("create", to);
  // Some file systems cannot flush a folder. The file is whole under either name.
  const Descriptor folder(open(folder_of(to).c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.is_open()) fsync(folder.get());
}

}  // namespace

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)),
      temporary_path_(fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device()())) {
  std::error_code ignored;
  if (fs::exists(path_, ignored) && !fs::is_regular_file(path_, ignored)) {
    fail("cannot write {}: it exists and is not a regular file", path_.string());
  }
  file_ = open_unnamed(folder_of(path_));
  if (file_.is_open()) return;
  file_ =
      Descriptor(open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kFileMode));
  if (!file_.is_open()) fail_system_call("create", path_);
  has_temporary_name_ = true;
}

AtomicFile::~AtomicFile() {
  if (has_temporary_name_) unlink(temporary_path_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) { write_all(file_, bytes, path_); }

void AtomicFile::commit() {
  if (fsync(file_.get()) != 0) fail_system_call("write", path_);
  // A link cannot replace a file, so an unnamed one passes through the temporary name too.
  if (!has_temporary_name_ && linkat(AT_FDCWD, proc_link(file_).c_str(), AT_FDCWD,
                                     temporary_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    fail_system_call("create", path_);
  }
  has_temporary_name_ = true;
  rename_durably(temporary_path_, path_);
  has_temporary_name_ = false;
  file_ = Descriptor();
}

void publish_file(const fs::path& finished, const fs::path& path) {
  const Descriptor file(open(finished.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open() || fsync(file.get()) != 0) fail_system_call("write", finished);
  rename_durably(finished, path);
}

}  // namespace ternd
