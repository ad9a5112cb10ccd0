#pragma once

#include "engine/cache/eviction_history.h"
#include "engine/cache/lease.h"
#include "engine/cache/prefix_tree.h"
#include "engine/cache/snapshot_store.h"

namespace ternd {

// What the cached pages of the pool and of the RAM tier hold.
struct CacheIndex {
  explicit CacheIndex(const RunnerLimits& limits)
      : tree(limits.pages + limits.host_pages),
        snapshots(limits.pages + limits.host_pages, snapshot_pages(limits)),
        history(limits.pages + limits.host_pages) {}

  // For a page of the tree that has been copied to the other tier.
  void rename(PageId from, PageId to) {
    tree.rename(from, to);
    snapshots.move_anchor(from, to);
    history.note_moved(from, to);
  }

  // For a page of the tree that has neither children nor a snapshot.
  void erase(PageId page) {
    history.note_evicted(page);
    tree.erase(page);
  }

  PrefixTree tree;
  SnapshotStore snapshots;
  EvictionHistory history;
};

}  // namespace ternd
