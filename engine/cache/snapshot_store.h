#pragma once

#include <span>
#include <vector>

#include "engine/cache/page_map.h"

namespace ternd {

// What goes with one page of the prefix tree: a copy of checkpointed state that is valid at its
// end, or the sliding layers' block for its tokens.
struct Snapshot {
  int size() const { return static_cast<int>(pages.size()); }

  PageId anchor = kNoPage;    // that page of the tree
  std::vector<PageId> pages;  // all on the device, or all in RAM, where it has no holders
  int holders = 0;            // sequences that read it, or would resume from it if paused
  bool kept = false;          // if false, it is discarded when its holders have left it behind
  bool kept_in_ram = false;   // it then moves to RAM instead
};

// Finds snapshots by page, and recycles their records.
class SnapshotStore {
 public:
  // It makes records for as many snapshots as the pages can hold, so that no step allocates one.
  SnapshotStore(int pages, int snapshot_size);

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
