#include "kernels/cpu/arena.h"

#include <sys/mman.h>

#include <algorithm>
#include <new>

namespace ternd::cpu {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;
// Each mapping wastes the end of one huge page, so there should be few.
constexpr size_t kSmallestMapping = size_t{1} << 30;

}  // namespace

Arena::~Arena() {
  for (const std::span<std::byte> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

std::byte* Arena::allocate(int64_t bytes) {
  const size_t size = round_up<size_t>(bytes, 64);
  if (size > free_.size()) {
    const size_t usable = round_up(std::max(size, kSmallestMapping), kHugePageBytes);
    void* mapped = mmap(nullptr, usable + kHugePageBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED) throw std::bad_alloc();
    const auto mapping =
        mappings_.emplace_back(static_cast<std::byte*>(mapped), usable + kHugePageBytes);
    free_ = mapping.subspan(-reinterpret_cast<uintptr_t>(mapped) % kHugePageBytes, usable);
    madvise(free_.data(), free_.size(), MADV_HUGEPAGE);
  }
  std::byte* first = free_.data();
  free_ = free_.subspan(size);
  return first;
}

}  // namespace ternd::cpu
