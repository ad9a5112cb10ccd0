#include "engine/cache/snapshot_store.h"

#include "kernels/check.h"

namespace ternd {

SnapshotStore::SnapshotStore(int pages, int snapshot_size)
    : records_(snapshot_size == 0 ? 0 : pages / snapshot_size), by_page_(pages) {
  for (Snapshot& record : records_) {
    record.pages.reserve(snapshot_size);
    unused_.push_back(&record);
  }
}

Snapshot& SnapshotStore::add(PageId anchor, std::span<const PageId> pages) {
  TERND_CHECK(find(anchor) == nullptr && !pages.empty() && !unused_.empty());
  Snapshot& snapshot = *unused_.back();
  unused_.pop_back();
  snapshot.anchor = anchor;
  snapshot.pages.assign(pages.begin(), pages.end());
  snapshot.kept = snapshot.kept_in_ram = false;
  by_page_[anchor] = &snapshot;
  by_page_[pages.front()] = &snapshot;
  return snapshot;
}

void SnapshotStore::remove(Snapshot& snapshot) {
  TERND_CHECK(snapshot.holders == 0);
  by_page_[snapshot.anchor] = nullptr;
  by_page_[snapshot.pages.front()] = nullptr;
  unused_.push_back(&snapshot);
}

void SnapshotStore::move_anchor(PageId from, PageId to) {
  if (find(from) == nullptr) return;
  by_page_[to] = find(from);
  by_page_[to]->anchor = to;
  by_page_[from] = nullptr;
}

bool SnapshotStore::audit() const {
  size_t entries = 0;
  for (PageId page = 0; page < by_page_.extent(); ++page) {
    const Snapshot* snapshot = find(page);
    if (snapshot == nullptr) continue;
    if (page != snapshot->anchor && page != snapshot->pages.front()) return false;
    ++entries;
  }
  return entries == 2 * (records_.size() - unused_.size());
}

}  // namespace ternd
