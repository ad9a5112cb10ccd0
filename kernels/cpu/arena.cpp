#include "kernels/cpu/arena.h"

#include <algorithm>

#include "kernels/os/os.h"

namespace ternd::cpu {
namespace {

using os::kHugePageBytes;

// Each mapping wastes the end of one huge page, so there should be few.
constexpr size_t kSmallestMapping = size_t{1} << 30;

}  // namespace

Arena::~Arena() {
  for (const std::span<std::byte> mapping : mappings_) os::unmap_memory(mapping);
}

std::byte* Arena::allocate(int64_t bytes) {
  const size_t size = round_up<size_t>(bytes, 64);
  if (size > free_.size()) {
    const size_t usable = round_up(std::max(size, kSmallestMapping), kHugePageBytes);
    const auto mapping = mappings_.emplace_back(os::map_memory(usable + kHugePageBytes));
    free_ = mapping.subspan(-reinterpret_cast<uintptr_t>(mapping.data()) % kHugePageBytes, usable);
    os::prefer_huge_pages(free_.data(), free_.size());
  }
  os::commit_memory(free_.first(size));
  std::byte* first = free_.data();
  free_ = free_.subspan(size);
  return first;
}

}  // namespace ternd::cpu
