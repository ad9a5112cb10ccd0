#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace ternd {

// Pages of the RAM tier that are neither in use nor cached are free, or duplicate a device page.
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
  int pages = 0;               // in use or cached; a cache group's are divided by weight
  int host_pages = 0;          // the same count for the RAM tier
  int64_t served_tokens = 0;   // counted against its share
  int64_t preemptions = 0;     // pauses that took the sequence's pages
  int64_t slot_handovers = 0;  // pauses that left the sequence its pages
  int64_t cache_query_tokens = 0;
  int64_t cache_hit_tokens = 0;
};

// The prompt tokens that the prefix cache did not supply, by cause.
struct CacheMisses {
  int64_t unseen = 0;       // the cache has no record of their prefix
  int64_t evicted = 0;      // their pages were evicted recently
  int64_t no_snapshot = 0;  // their pages were there, but no checkpointed state to go with them
  int64_t last_page = 0;    // they share a page with the last token, which is always computed
  int64_t bypassed = 0;     // the request wanted scores, or no reuse
};

// Counts MediaSpans, of which a tiled picture has several.
struct PictureStats {
  int64_t encoded = 0;
  int64_t cached = 0;  // their rows or their pages were found, so they were not even decoded
  double encoding_seconds = 0;
};

// Hits and misses count an expert of a layer once for each step that needs it.
struct ExpertCacheStats {
  int64_t bytes = 0;  // of the cards' memory; 0 if the model has no such cache
  int64_t hits = 0;
  int64_t misses = 0;
  int64_t copied_bytes = 0;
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
  int64_t recomputed_tokens = 0;  // computed a second time, after a pause took their pages
  int64_t generated_tokens = 0;
  int64_t drafted_tokens = 0;
  int64_t accepted_tokens = 0;  // drafted tokens that proved right
  int64_t preemptions = 0;
  int64_t cancellations = 0;
  int64_t cache_query_tokens = 0;
  int64_t cache_hit_tokens = 0;
  int64_t disk_hit_tokens = 0;  // the part of `cache_hit_tokens` that was read from disk
  CacheMisses cache_misses;
  PictureStats pictures;
  ExpertCacheStats expert_cache;
  double step_age_seconds = 0;       // how long the present step has run; 0 when idle
  std::vector<TenantStats> tenants;  // all that have sent a request
};

}  // namespace ternd
