#include "engine/base/mapped_file.h"

#include <functional>

#include "engine/base/error.h"

namespace ternd {

bool MappedFile::contains(std::span<const std::byte> range) const {
  return std::less_equal()(bytes_.data(), range.data()) &&
         std::less_equal()(range.data() + range.size(), bytes_.data() + bytes_.size());
}

void refuse_lfs_pointer(std::string_view content) {
  if (content.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
}

}  // namespace ternd
