#include "engine/model/page_mover.h"

#include <algorithm>
#include <cstdlib>

#include "engine/interface/page_store.h"

namespace ternd {
namespace {

constexpr int64_t kZerosBytes = 1 << 20;

}  // namespace

// A range grows at either end. While its source and its target are apart, order cannot matter.
PageRangeCopy join_leading_copies(std::span<const PageCopy> copies, int pool_pages) {
  const auto same_tier = [&](PageId a, PageId b) { return (a < pool_pages) == (b < pool_pages); };
  PageRangeCopy range{copies.front().from, copies.front().to, 1};
  const int distance = range.to - range.from;
  for (const PageCopy& next : copies.subspan(1)) {
    if (next.to - next.from != distance || std::abs(distance) <= range.count) break;
    if (next.from != range.from - 1 && next.from != range.from + range.count) break;
    if (!same_tier(next.from, range.from) || !same_tier(next.to, range.to)) break;
    range = {std::min(range.from, next.from), std::min(range.to, next.to), range.count + 1};
  }
  return range;
}

void PageMover::add_stage(Backend& backend, const DevicePages& pool) {
  if (pool.page_bytes > 0) parts_.push_back({&backend, pool});
}

void PageMover::allocate_ram_tier(int pages) {
  for (Part& part : parts_) {
    const int64_t page_bytes = part.pool.page_bytes;
    if (part.ram.count >= pages) continue;  // from an attempt that a later part failed
    part.ram = {part.backend->allocate_host(pages * page_bytes), page_bytes, pages};
  }
}

void PageMover::add_slots(PageStore& store, PageId first_slot) {
  for (Part& part : parts_) {
    TERND_CHECK(part.pool.page_bytes % sizeof(float) == 0);
    part.zeros = part.backend->allocate(kZerosBytes);
    part.backend->upload(part.zeros, std::vector<float>(kZerosBytes / sizeof(float)));
  }
  store_ = &store;
  first_slot_ = first_slot;
}

void PageMover::copy(std::span<const PageCopy> copies) const {
  const auto has_slot = [this](const PageCopy& copy) {
    return std::max(copy.from, copy.to) >= first_slot_;
  };
  while (!copies.empty()) {
    const size_t others = std::ranges::find_if(copies, has_slot) - copies.begin();
    copy_in_memory(copies.first(others));
    if (others == copies.size()) return;
    copy_with_slot(copies[others]);
    copies = copies.subspan(others + 1);
  }
}

void PageMover::wipe(std::span<const PageId> pages) const {
  for (const Part& part : parts_) {
    for (const PageId page : pages) {
      for (int64_t done = 0; done < part.pool.page_bytes; done += kZerosBytes) {
        part.backend->copy(part.zeros, part.pool.page(page).at(done),
                           std::min(kZerosBytes, part.pool.page_bytes - done));
      }
    }
  }
}

// Every back end moves floats to and from the host as plain bytes.
void PageMover::copy_with_slot(const PageCopy& copy) const {
  const bool is_save = copy.to >= first_slot_;
  std::span<std::byte> slot = store_->slot((is_save ? copy.to : copy.from) - first_slot_);
  for (const Part& part : parts_) {
    const size_t bytes = part.pool.page_bytes;
    TERND_CHECK(bytes <= slot.size());
    const std::span words(reinterpret_cast<float*>(slot.data()), bytes / sizeof(float));
    if (is_save) {
      part.backend->download(part.pool.page(copy.from), words);
    } else {
      part.backend->upload(part.pool.page(copy.to), words);
    }
    slot = slot.subspan(bytes);
  }
}

void PageMover::copy_in_memory(std::span<const PageCopy> copies) const {
  while (!copies.empty()) {
    const PageRangeCopy range = join_leading_copies(copies, pool_pages_);
    copies = copies.subspan(range.count);
    for (const Part& part : parts_) {
      part.backend->copy(place(part, range.from, range.count), place(part, range.to, range.count),
                         range.count * part.pool.page_bytes);
    }
  }
}

Buffer PageMover::place(const Part& part, PageId first, int count) const {
  if (first < pool_pages_) return part.pool.page(first);
  TERND_CHECK(first - pool_pages_ + count <= part.ram.count);
  return part.ram.page(first - pool_pages_);
}

}  // namespace ternd
