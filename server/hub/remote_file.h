#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace ternd::hub {

// A file in a repository's listing. The checksums are in hex, and at most one is set.
struct RemoteFile {
  std::string path;
  int64_t size = 0;
  std::string sha256;    // set for a large file
  std::string git_sha1;  // set for a small file, which is hashed as a git blob
};

inline int64_t total_size(std::span<const RemoteFile> files) {
  int64_t bytes = 0;
  for (const RemoteFile& file : files) bytes += file.size;
  return bytes;
}

// The one task that is counted in milliseconds, and not in bytes.
inline constexpr const char* kWaitingTask = "waiting for the hub";

// `task` is a word such as "downloading".
using Progress = std::function<void(const std::string& task, int64_t done, int64_t total)>;

}  // namespace ternd::hub
