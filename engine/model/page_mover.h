#pragma once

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

// The first of `copies`, joined with as many of the next as one copy of memory can do. No range
// reaches across `pool_pages`.
PageRangeCopy join_leading_copies(std::span<const PageCopy> copies, int pool_pages);

// Copies whole pages, of which each device holds a part, within a pool and to and from its RAM
// tier.
class PageMover {
 public:
  // Ids from `pool_pages` up are the RAM tier's.
  explicit PageMover(int pool_pages) : pool_pages_(pool_pages) {}

  void add_device(Backend& backend, const DevicePages& pool);

  // Throws std::bad_alloc, and may then be asked for fewer.
  void allocate_ram_tier(int pages);

  // In order. Copies of neighbouring pages go as one.
  void copy(std::span<const PageCopy> copies) const;

 private:
  struct Part {
    Backend* backend = nullptr;
    DevicePages pool;
    DevicePages ram;
  };

  Buffer place(const Part& part, PageId first, int count) const;

  int pool_pages_;
  std::vector<Part> parts_;
};

}  // namespace ternd
