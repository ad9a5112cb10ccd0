#pragma once

#include <cstdint>

namespace ternd {

// The RAM tier. Its other pages are free, or hold a copy of what is on the device as well.
struct HostTierStats {
  int pages = 0;
  int pages_in_use = 0;  // by paused sequences
  int pages_cached = 0;  // prefixes and snapshots
  int64_t pages_saved = 0;
  int64_t pages_loaded = 0;
  int64_t pages_evicted = 0;
};

}  // namespace ternd
