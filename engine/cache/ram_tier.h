#pragma once

#include <span>
#include <vector>

#include "engine/cache/cache_index.h"
#include "engine/cache/copy_queue.h"
#include "engine/cache/host_pool.h"
#include "engine/interface/stats.h"

namespace ternd {

// Keeps what the pool evicts, and the private pages of paused sequences. The index knows a page
// that has moved here by its id here, and its descendants and its snapshot are then here too. All
// cached pages of the tier are idle, except while a hit has them pinned. With no pages, it keeps
// nothing.
class RamTier {
 public:
  RamTier(const RunnerLimits& limits, CacheIndex& index, CopyQueue& copies)
      : index_(index), copies_(copies), pool_(limits) {}

  bool contains(PageId page) const { return pool_.contains(page); }
  bool contains(const Snapshot& snapshot) const { return contains(snapshot.pages.front()); }
  PageAccounts& accounts() { return pool_.accounts; }
  const PageAccounts& accounts() const { return pool_.accounts; }

  // Copies a page of the tree here, and renames it. Returns false if there is no room. The page
  // then has no descendants left, since the tier may always evict idle pages of the same account.
  bool keep_page(PageId page, AccountId account);

  // Copies the pages here as the anchor's snapshot, if there is room.
  void keep_snapshot(PageId anchor, std::span<const PageId> pages, AccountId account);

  // A pinned page or snapshot cannot be evicted.
  void pin(PageId page) { accounts().remove_idle(page, 1); }
  void pin(const Snapshot& snapshot);
  void unpin(const Snapshot& snapshot);

  // Queues copies that fill all of `to`.
  void load(std::span<const PageId> from, std::span<const PageId> to);

  // Lets a device page with the same content take a pinned page's place in the tree.
  void hand_over(PageId copy, PageId page);

  // The snapshot must not be pinned. Only `evict` counts it as a loss.
  void forget(Snapshot& snapshot);
  void evict(Snapshot& snapshot);

  // Copies a paused sequence's pages here, and returns false if its account has no room for them.
  bool swap_out(std::span<const PageId> pages, AccountId account, std::vector<PageId>& copies);
  void drop_swapped(SwappedOut& swapped);

  HostTierStats stats() const;
  bool audit(PageId first) const;  // given the id of the tier's first page

 private:
  bool make_room(AccountId account, int pages);
  void evict(PageId page);
  PageId save(PageId page, AccountId account);

  CacheIndex& index_;
  CopyQueue& copies_;
  HostPool pool_;
  int swapped_pages_ = 0;
  HostTierStats counters_;
  std::vector<PageId> new_snapshot_;  // scratch
};

}  // namespace ternd
