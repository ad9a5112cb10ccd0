#pragma once

#include <cstdint>
#include <filesystem>

#include "server/hub/remote_file.h"

namespace ternd::hub {

// 0 for a file that does not exist.
int64_t size_or_zero(const std::filesystem::path& path);

// Whether the file at `path` has the size of `expected` and, if it has one, the checksum.
bool matches(const std::filesystem::path& path, const RemoteFile& expected,
             const Progress& progress);

// Renames a file once its content is on disk, so that a power cut cannot leave half of it at `to`.
void publish(const std::filesystem::path& from, const std::filesystem::path& to);

// An exclusive lock between processes, which the system drops if its holder dies.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);  // waits for it
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace ternd::hub
