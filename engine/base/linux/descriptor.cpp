#include "engine/base/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

namespace ternd {
namespace {

namespace fs = std::filesystem;

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// This link is the only way for an ordinary user to refer to a file that has no name.
std::string proc_link(const Descriptor& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

}  // namespace

Descriptor::~Descriptor() {
  if (is_open()) close(number_);
}

void fail_system_call(std::string_view action, const fs::path& path) {
  const int reason = errno;
  fail("cannot {} {}: {}", action, path.string(), std::generic_category().message(reason));
}

void write_all(const Descriptor& file, std::span<const std::byte> bytes, const fs::path& path) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.get(), bytes.data(), bytes.size());
    if (written >= 0) {
      bytes = bytes.subspan(written);
    } else if (errno != EINTR) {
      fail_system_call("write", path);
    }
  }
}

Descriptor open_to_read(const fs::path& path) {
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor create_new_file(const fs::path& path, int mode) {
  return Descriptor(open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode));
}

Descriptor create_fleeting_file(const fs::path& path, int mode) {
  Descriptor file(open(folder_of(path).c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (!file.is_open() || access(proc_link(file).c_str(), F_OK) != 0) return Descriptor();
  return file;
}

bool keep_fleeting_file(const Descriptor& file, const fs::path& path) {
  return linkat(AT_FDCWD, proc_link(file).c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

int64_t read_some(const Descriptor& file, std::span<std::byte> bytes) {
  while (true) {
    const ssize_t count = read(file.get(), bytes.data(), bytes.size());
    if (count >= 0 || errno != EINTR) return count;
  }
}

bool flush_to_disk(const Descriptor& file) { return fsync(file.get()) == 0; }

bool flush_to_disk(const fs::path& path) {
  const Descriptor file = open_to_read(path);
  return file.is_open() && flush_to_disk(file);
}

bool rename_durably(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) return false;
  // Some file systems cannot flush a folder. The file is whole under either name.
  flush_to_disk(folder_of(to));
  return true;
}

bool create_folder_for_owner(const fs::path& folder) {
  return mkdir(folder.c_str(), S_IRWXU) == 0 || errno == EEXIST;
}

}  // namespace ternd
