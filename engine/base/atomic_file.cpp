#include "engine/base/atomic_file.h"

#include <random>

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr int kFileMode = 0666;  // less the umask

}  // namespace

AtomicFile::AtomicFile(fs::path path)
    : path_(std::move(path)),
      temporary_path_(fmt::format("{}.{:08x}.tmp", path_.string(), std::random_device()())) {
  std::error_code ignored;
  if (fs::exists(path_, ignored) && !fs::is_regular_file(path_, ignored)) {
    fail("cannot write {}: it exists and is not a regular file", path_.string());
  }
  file_ = create_fleeting_file(temporary_path_, kFileMode);
  if (file_.is_open()) return;
  file_ = create_new_file(temporary_path_, kFileMode);
  if (!file_.is_open()) fail_system_call("create", path_);
  has_temporary_name_ = true;
}

AtomicFile::~AtomicFile() {
  if (std::error_code ignored; has_temporary_name_) fs::remove(temporary_path_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) { write_all(file_, bytes, path_); }

void AtomicFile::commit() {
  if (!flush_to_disk(file_)) fail_system_call("write", path_);
  // Only a rename can replace a file, so a fleeting one passes through the temporary name too.
  if (!has_temporary_name_ && !keep_fleeting_file(file_, temporary_path_)) {
    fail_system_call("create", path_);
  }
  has_temporary_name_ = true;
  file_ = Descriptor();
  if (!rename_durably(temporary_path_, path_)) fail_system_call("create", path_);
  has_temporary_name_ = false;
}

void publish_file(const fs::path& finished, const fs::path& path) {
  if (!flush_to_disk(finished)) fail_system_call("write", finished);
  if (!rename_durably(finished, path)) fail_system_call("create", path);
}

}  // namespace ternd
