#include "engine/base/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "engine/base/descriptor.h"
#include "kernels/check.h"

namespace ternd {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const Descriptor file = open_to_read(path);
  struct stat status {};
  if (!file.is_open() || fstat(file.get(), &status) != 0) fail_system_call("open", path);
  if (S_ISDIR(status.st_mode)) fail("{} is a folder, not a file", path.string());
  if (!S_ISREG(status.st_mode)) fail("{} is not a regular file", path.string());
  const auto size = static_cast<size_t>(status.st_size);
  stamp_ = fmt::format("{} {}.{:09} {}.{:09}", size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                       status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  if (size == 0) return;
  const void* data = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (data == MAP_FAILED) fail_system_call("map", path);
  bytes_ = {static_cast<const std::byte*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty()) return;
  TERND_CHECK(contains(range));  // the same advice would erase any other memory
  // A fault also maps its neighbours, up to a huge page of them, so those go too.
  constexpr size_t kHugePageBytes = 2 << 20;
  const size_t offset = range.data() - bytes_.data();
  const size_t first =
      std::max<size_t>(offset / kHugePageBytes, 1) * kHugePageBytes - kHugePageBytes;
  const size_t end = std::min(offset + range.size() + kHugePageBytes, bytes_.size());
  madvise(const_cast<std::byte*>(bytes_.data()) + first, end - first, MADV_DONTNEED);
}

}  // namespace ternd
