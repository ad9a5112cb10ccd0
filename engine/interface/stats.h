#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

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

struct TenantStats {
  std::string name;
  int running = 0;
  int waiting = 0;
  int pages = 0;              // in use or cached; of a cache group's, its part by weight
  int host_pages = 0;         // likewise, in the RAM tier
  int64_t served_tokens = 0;  // counted against its share
  int64_t preemptions = 0;
  int64_t slot_handovers = 0;  // pauses that left the sequence its pages
  int64_t cache_query_tokens = 0;
  int64_t cache_hit_tokens = 0;
};

// The prompt tokens that the prefix cache did not supply.
struct CacheMisses {
  int64_t unseen = 0;
  int64_t evicted = 0;      // not long ago
  int64_t no_snapshot = 0;  // their pages were there, but no checkpointed state to go with them
  int64_t last_page = 0;    // from the page of the last token, which is always computed
  int64_t bypassed = 0;     // the request wanted scores, or no reuse
};

struct EngineStats {
  int running = 0;
  int waiting = 0;  // queued or paused
  int pages = 0;
  int pages_in_use = 0;  // by unfinished sequences
  int pages_cached = 0;  // held only by the prefix cache
  HostTierStats host_tier;
  int64_t steps = 0;
  std::array<int64_t, 13> steps_by_size{};  // up to 1, 2, 4, ... 2048 tokens, and more
  int64_t segments = 0;                     // the sequences in each step, summed
  int64_t computed_tokens = 0;
  int64_t recomputed_tokens = 0;  // of those, the ones that a pause had lost
  int64_t generated_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;  // of those drafted
  int64_t preemptions = 0;
  int64_t cancellations = 0;
  int64_t cache_query_tokens = 0;
  int64_t cache_hit_tokens = 0;
  CacheMisses cache_misses;
  double step_age_seconds = 0;       // how long the present step has run; 0 when idle
  std::vector<TenantStats> tenants;  // all that have sent a request
};

}  // namespace ternd
