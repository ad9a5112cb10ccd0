#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/model/device_pages.h"
#include "kernels/backend.h"

namespace ternd {

// What one layer, or a drafter that shares the model's pages, keeps for each sequence.
struct StateNeed {
  int stage = 0;
  KvLayout cache;  // keys and values, for every token; it has no heads if there are none
  int blocks = 0;  // of kStateBlockBytes each, for state that is valid at one position only
};

// Where that state lies in its stage's pool.
struct StatePart {
  KvLayout cache;
  int64_t cache_offset = 0;  // within every page of tokens
  int first_tile = 0;        // among a turbo cache's precise copies, in the lead and tail pages
  int first_block = 0;       // among the blocks in a sequence's state pages

  KvLayer kv_layer(const DevicePages& pool) const;
  StateLayer state_layer(const DevicePages& pool, const StateLayout& layout) const;

  // One of the part's own blocks, in the sequence whose state pages are `state`.
  Buffer block(const DevicePages& pool, std::span<const PageId> state, int index) const;
};

// Where all of a sequence's state lies. Each stage holds its part of every page, and the numbers of
// pages are those of the unsplit model, so the scheduler cannot tell that there are stages.
struct StatePlan {
  int64_t page_bytes = 0;  // of one page, summed over the stages
  int state_pages = 0;     // for one sequence's blocks, or one snapshot of them
  int lead_pages = 0;      // in a turbo cache, for precise copies of a sequence's first tokens
  int tail_pages = 0;      // and for precise copies of its unfinished page
  std::vector<int64_t> stage_page_bytes;
  std::vector<StatePart> parts;  // one for each need, in the same order

  // The pages that a sequence takes however short it is.
  int fixed_pages() const { return state_pages + lead_pages + tail_pages; }
};

// All turbo caches among the needs must have one head size, since the kernels index precise tiles.
StatePlan plan_state(std::span<const StateNeed> needs, int stages);

}  // namespace ternd
