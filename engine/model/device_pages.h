#pragma once

#include <cstdint>
#include <span>

#include "engine/interface/runner.h"
#include "kernels/backend.h"
#include "kernels/check.h"

namespace ternd {

// A pool's memory on its device.
struct DevicePages {
  Buffer first;
  int64_t page_bytes = 0;
  int count = 0;

  Buffer page(PageId id) const {
    TERND_CHECK(id >= 0 && id < count);
    return first.at(id * page_bytes);
  }

  Buffer state_block(std::span<const PageId> state, int block) const {
    const int64_t per_page = page_bytes / kStateBlockBytes;
    return page(state[block / per_page]).at(block % per_page * kStateBlockBytes);
  }
};

// Those of a segment's pages that hold its tokens and all before them.
inline std::span<const PageId> token_pages(const Segment& segment, int lead_pages) {
  const size_t count = divide_up<size_t>(segment.first + segment.tokens.size(), kPageTokens);
  TERND_CHECK(segment.pages.size() >= lead_pages + count);
  return segment.pages.subspan(lead_pages, count);
}

}  // namespace ternd
