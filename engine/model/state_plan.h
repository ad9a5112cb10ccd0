#pragma once

#include <algorithm>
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
  int window = 0;  // if not 0, the cache is wanted for only so many of the last tokens
  // If not 0, the window has just so many blocks of pages, which its owner uses in turn. They are
  // the last of the sequence's state pages. Either all windows of a plan are such rings, or none
  // is.
  int ring = 0;
};

// Where that state lies in its stage's pool.
struct StatePart {
  KvLayout cache;
  int64_t cache_offset =
      0;                // within every page of tokens, or within its page of every window block
  int first_tile = 0;   // this, `first_strip` and `lead_pages` are as in TurboLayer
  int first_block = 0;  // among the blocks in a sequence's state pages
  int first_strip = 0;
  int lead_pages = 0;
  WindowPage window_page;

  KvLayer kv_layer(const DevicePages& pool) const;
  StateLayer state_layer(const DevicePages& pool, const StateLayout& layout) const;

  // One of the part's own blocks, in the sequence whose state pages are `state`.
  Buffer block(const DevicePages& pool, std::span<const PageId> state, int index) const;
};

// The caches that are wanted only within a window take a block of pages for every kPageTokens
// tokens, beside the page that the other caches take.
struct WindowPlan {
  int tokens = 0;
  int pages = 0;  // in a block

  // The blocks that the first row of a page sees before its own.
  int earlier_blocks() const { return tokens > 0 ? divide_up(tokens - 1, kPageTokens) : 0; }

  // The most that a step of so many rows of one sequence reads and writes.
  int step_blocks(int rows) const { return earlier_blocks() + divide_up(rows, kPageTokens) + 1; }

  // The most pages that it takes in a sequence of so many tokens, whose steps have so many rows.
  int64_t most_pages(int64_t length, int rows) const {
    return pages * std::min<int64_t>(divide_up<int64_t>(length, kPageTokens), step_blocks(rows));
  }
};

// Where all of a sequence's state lies. Each stage holds its part of every page, and the numbers of
// pages are those of the unsplit model, so the scheduler cannot tell that there are stages.
struct StatePlan {
  int64_t page_bytes = 0;  // of one page, summed over the stages
  int state_pages = 0;     // for one sequence's blocks, or one snapshot of them
  int lead_pages = 0;      // in a turbo cache, for precise copies of a sequence's first tokens
  int tail_pages = 0;      // and for precise copies of its unfinished page
  WindowPlan window;
  std::vector<int64_t> stage_page_bytes;
  std::vector<StatePart> parts;  // one for each need, in the same order

  // The pages that a sequence takes however short it is.
  int fixed_pages() const { return state_pages + lead_pages + tail_pages; }
};

StatePlan plan_state(std::span<const StateNeed> needs, int stages);

}  // namespace ternd
