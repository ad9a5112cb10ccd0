#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "engine/cache/page_accounts.h"
#include "engine/cache/page_key.h"
#include "engine/cache/snapshot_store.h"

namespace ternd {

// How many full pages before its own a row of a sliding layer may see.
constexpr int window_blocks(const RunnerLimits& limits) {
  return limits.window_pages == 0 ? 0 : std::max(1, pages_for(limits.window_tokens - 1));
}

// The most blocks in a lease: those that a step's first row sees, and those that the step writes.
constexpr int most_window_blocks(const RunnerLimits& limits) {
  return window_blocks(limits) + pages_for(limits.step_tokens) + 1;
}

// The pages of one Snapshot, which is a checkpointed state or one block of a window.
constexpr int snapshot_pages(const RunnerLimits& limits) {
  return limits.state_pages + limits.window_pages;
}

// To go on from `boundary`, a sequence needs a Snapshot at each page of tokens from this one up to
// the boundary.
constexpr int first_anchor(const RunnerLimits& limits, Position boundary) {
  const int anchors = limits.state_pages > 0 ? 1 : window_blocks(limits);
  return std::max(0, boundary / kPageTokens - anchors);
}

// The smallest pool in which any one request can finish.
constexpr int pages_for_one_request(const RunnerLimits& limits) {
  const int token_pages = pages_for(limits.context);
  return limits.lead_pages + token_pages + limits.tail_pages + limits.state_pages +
         limits.window_pages * std::min(token_pages, most_window_blocks(limits));
}

// The part of a paused sequence that is saved in RAM because the prefix tree cannot hold it.
struct SwappedOut {
  // Its unfinished page with any lead pages, its tail, its state, and its unfinished block.
  std::vector<PageId> pages;
  Position computed = 0;
};

// The pages that one sequence holds. Only the Cache changes a lease. The full, computed pages are
// in the prefix tree, where other leases may share them. So are the full blocks of its window, as
// Snapshots. The rest are private.
struct Lease {
  std::vector<PageId> pages;  // the lead pages first
  std::vector<PageId> tail;
  std::vector<PageId> state;   // valid at `computed`
  std::vector<PageId> window;  // as in Segment
  int first_window_page = 0;
  Snapshot* snapshot = nullptr;  // the latest of its state, which cannot be evicted
  Position computed = 0;
  // If not 0, the disk is filling the pages from `computed` up to here, and the state or the window
  // that goes with this position.
  Position loading_to = 0;
  AccountId account = 0;             // its pages count against this account
  SwappedOut swapped;                // used only while the lease is empty
  std::span<const MediaSpan> media;  // the sequence's, which its owner sets once

  bool empty() const { return pages.empty(); }
};

// How much of a prompt is cached. A Match is valid until the next call that allocates pages.
struct Match {
  Position paged = 0;       // tokens whose pages are in the prefix tree
  Position resumable = 0;   // tokens that can be skipped; a state or a window needs snapshots
  PageId last = kNoPage;    // the last page of the tree up to `resumable`
  bool is_swapped = false;  // the tokens after `last` come from Lease::swapped
  bool is_on_disk = false;  // they come from the disk, and so do the snapshots
};

}  // namespace ternd
