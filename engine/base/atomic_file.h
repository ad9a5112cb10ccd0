#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "engine/base/descriptor.h"

namespace ternd {

// A file that appears under its name whole or not at all. Where the file system allows, it has no
// name until then, so even a killed process leaves nothing behind. Failures throw an Error.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();  // discards what was not committed

  void write(std::span<const std::byte> bytes);

  // Flushes to the disk, then replaces whatever has the name.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_path_;
  Descriptor file_;
  bool has_temporary_name_ = false;
};

// Flushes a finished file to the disk, then renames it. For a file that must keep a temporary name
// between runs, such as a download that can resume.
void publish_file(const std::filesystem::path& finished, const std::filesystem::path& path);

}  // namespace ternd
