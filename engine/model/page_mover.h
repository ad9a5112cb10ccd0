#pragma once

#include <limits>
#include <span>
#include <vector>

#include "engine/model/device_pages.h"

namespace ternd {

struct PageRangeCopy {
  PageId from = 0;
  PageId to = 0;
  int count = 0;

  bool operator==(const PageRangeCopy&) const = default;
};

// Joins the first of `copies` with as many of the next as one copy of memory can do. No range holds
// both pages of the pool and pages of the RAM tier, whose ids start at `pool_pages`.
PageRangeCopy join_leading_copies(std::span<const PageCopy> copies, int pool_pages);

// Copies whole pages within a pool, and to and from its RAM tier and the slots of its disk tier.
// Each stage holds a part of a page.
class PageMover {
 public:
  // Ids from `pool_pages` up are the RAM tier's.
  explicit PageMover(int pool_pages) : pool_pages_(pool_pages) {}

  void add_stage(Backend& backend, const DevicePages& pool);

  // If it throws std::bad_alloc, it may be asked again for fewer pages.
  void allocate_ram_tier(int pages);

  // The store's slots have ids from `first_slot` up. A slot holds the stages' parts end to end.
  void add_slots(PageStore& store, PageId first_slot);

  // Does the copies in order, and joins those of neighbouring pages into one.
  void copy(std::span<const PageCopy> copies) const;

  // Fills pages of the pool with zeros. It must come after `add_slots`.
  void wipe(std::span<const PageId> pages) const;

 private:
  struct Part {
    Backend* backend = nullptr;
    DevicePages pool;
    DevicePages ram;
    Buffer zeros;
  };

  Buffer place(const Part& part, PageId first, int count) const;
  void copy_in_memory(std::span<const PageCopy> copies) const;
  void copy_with_slot(const PageCopy& copy) const;

  int pool_pages_;
  PageStore* store_ = nullptr;
  PageId first_slot_ = std::numeric_limits<PageId>::max();
  std::vector<Part> parts_;
};

}  // namespace ternd
