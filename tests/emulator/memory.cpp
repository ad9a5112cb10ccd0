#include "tests/emulator/memory.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "kernels/check.h"

namespace ternd::emulator {
namespace {

constexpr size_t kGuardBytes = 64 << 10;  // a multiple of any page size
constexpr size_t kFillerBytes = 4 << 20;
constexpr size_t kAlignment = 256;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

// Tells AddressSanitizer, if it is there, of the parts of the pages that were not asked for.
void mark_slack(const Memory::Allocation& allocation, bool forbidden) {
  const auto mark = [forbidden](std::byte* from, std::byte* to) {
    ASAN_UNPOISON_MEMORY_REGION(from, to - from);
    if (forbidden) ASAN_POISON_MEMORY_REGION(from, to - from);
  };
  mark(allocation.pages, allocation.start);
  mark(allocation.start + allocation.bytes, allocation.pages + allocation.page_bytes);
}

void protect(const Memory::Allocation& allocation, bool hidden) {
  if (allocation.kind != Memory::Kind::kDevice) return;
  const int access = hidden ? PROT_NONE : PROT_READ | PROT_WRITE;
  TERND_CHECK(mprotect(allocation.pages, allocation.page_bytes, access) == 0);
}

}  // namespace

Memory::Memory() : filler_(memfd_create("filler", MFD_CLOEXEC)) {
  const std::string ones(kGuardBytes, '\xff');
  for (size_t done = 0; done < kFillerBytes; done += ones.size()) {
    TERND_CHECK(write(filler_, ones.data(), ones.size()) == std::ssize(ones));
  }
}

void* Memory::allocate(Kind kind, int card, size_t bytes) {
  const size_t page_bytes = round_up(bytes, kGuardBytes);
  void* range = mmap(nullptr, page_bytes + 2 * kGuardBytes, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED) return nullptr;
  std::byte* pages = static_cast<std::byte*>(range) + kGuardBytes;
  for (size_t done = 0; done < page_bytes; done += kFillerBytes) {
    TERND_CHECK(mmap(pages + done, std::min(kFillerBytes, page_bytes - done),
                     PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, filler_,
                     0) != MAP_FAILED);
  }
  std::byte* end = pages + page_bytes;
  const Allocation allocation{kind,  card,  end - round_up(bytes, kAlignment),
                              bytes, pages, page_bytes};
  mark_slack(allocation, true);
  if (card != shown_) protect(allocation, true);
  by_end_.emplace(reinterpret_cast<uintptr_t>(end + kGuardBytes), allocation);
  if (kind == Kind::kDevice) device_bytes_[card] += bytes;
  return allocation.start;
}

bool Memory::release(Kind kind, void* start) {
  const Allocation* allocation = find(start);
  if (allocation == nullptr || allocation->start != start || allocation->kind != kind) return false;
  mark_slack(*allocation, false);
  munmap(allocation->pages - kGuardBytes, allocation->page_bytes + 2 * kGuardBytes);
  if (kind == Kind::kDevice) device_bytes_[allocation->card] -= allocation->bytes;
  by_end_.erase(by_end_.upper_bound(reinterpret_cast<uintptr_t>(start)));
  return true;
}

const Memory::Allocation* Memory::find(const void* pointer) const {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  const auto next = by_end_.upper_bound(address);
  if (next == by_end_.end()) return nullptr;
  const auto first = reinterpret_cast<uintptr_t>(next->second.pages) - kGuardBytes;
  return address >= first ? &next->second : nullptr;
}

void Memory::show_only(int card) {
  if (card == shown_) return;
  for (const auto& [end, allocation] : by_end_) {
    if (allocation.card == card || allocation.card == shown_)
      protect(allocation, allocation.card != card);
  }
  shown_ = card;
}

}  // namespace ternd::emulator
