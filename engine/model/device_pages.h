#pragma once

#include <cstdint>
#include <span>

#include "engine/interface/runner.h"
#include "kernels/backend.h"
#include "kernels/check.h"

namespace ternd {

// One stage's part of every page in a pool, in the memory of that stage's device.
struct DevicePages {
  static DevicePages allocate(Backend& backend, int64_t page_bytes, int count) {
    return {backend.allocate_pages(count, page_bytes), page_bytes, count};
  }

  Buffer first;
  int64_t page_bytes = 0;
  int count = 0;

  Buffer page(PageId id) const {
    TERND_CHECK(id >= 0 && id < count);
    return first.at(id * page_bytes);
  }
};

// The pages that hold a segment's tokens and all earlier ones, without its lead pages.
inline std::span<const PageId> token_pages(const Segment& segment, int lead_pages) {
  const size_t count = divide_up<size_t>(segment.first + segment.tokens.size(), kPageTokens);
  TERND_CHECK(segment.pages.size() >= lead_pages + count);
  return segment.pages.subspan(lead_pages, count);
}

}  // namespace ternd
