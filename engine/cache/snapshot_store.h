#pragma once

#include <span>
#include <vector>

#include "engine/cache/page_map.h"

namespace ternd {

// A copy of a sequence's checkpointed state, valid at the end of one page of the prefix tree.
struct Snapshot {
  PageId anchor = kNoPage;    // that page of the tree
  std::vector<PageId> pages;  // all on the device, or all in RAM, where it has no holders
  int holders = 0;            // sequences that would resume from it if they were paused
  bool kept = false;          // if false, it is discarded when its holders take a later snapshot
};

// Finds snapshots by page, and recycles their records.
class SnapshotStore {
 public:
  // It makes records for as many snapshots as the pages can hold, so that no step allocates one.
  SnapshotStore(int pages, int state_pages);

  // The snapshot that has `page` as its anchor or as its own first page, or null.
  Snapshot* find(PageId page) const { return by_page_.get(page); }

  Snapshot& add(PageId anchor, std::span<const PageId> pages);
  void remove(Snapshot& snapshot);

  // Call when a page of the tree is renamed, whether or not it has a snapshot.
  void move_anchor(PageId from, PageId to);

  bool audit() const;

 private:
  std::vector<Snapshot> records_;
  std::vector<Snapshot*> unused_;
  PageMap<Snapshot*> by_page_;
};

}  // namespace ternd
