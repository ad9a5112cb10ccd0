#include "engine/cache/ram_tier.h"

#include <algorithm>

namespace ternd {

bool RamTier::keep_page(PageId page, AccountId account) {
  PageId copy = pool_.take_mirror(page, account);
  if (copy == kNoPage) {
    if (!make_room(account, 1)) return false;
    copy = save(page, account);
  }
  index_.rename(page, copy);
  accounts().push_idle(copy, 1);
  return true;
}

void RamTier::keep_snapshot(PageId anchor, std::span<const PageId> pages, AccountId account) {
  if (!make_room(account, static_cast<int>(pages.size()))) return;
  new_snapshot_.clear();
  for (const PageId page : pages) new_snapshot_.push_back(save(page, account));
  unpin(index_.snapshots.add(anchor, new_snapshot_));
}

void RamTier::pin(const Snapshot& snapshot) {
  accounts().remove_idle(snapshot.pages.front(), snapshot.size());
}

void RamTier::unpin(const Snapshot& snapshot) {
  accounts().push_idle(snapshot.pages.front(), snapshot.size());
}

void RamTier::load(std::span<const PageId> from, std::span<const PageId> to) {
  copies_.push(from, to);
  counters_.pages_loaded += std::ssize(to);
}

void RamTier::hand_over(PageId copy, PageId page) {
  index_.rename(copy, page);
  pool_.keep_as_mirror(copy, page);
}

void RamTier::forget(Snapshot& snapshot) {
  pin(snapshot);
  for (const PageId page : snapshot.pages) pool_.release(page);
  index_.snapshots.remove(snapshot);
}

void RamTier::evict(Snapshot& snapshot) {
  counters_.pages_evicted += snapshot.size();
  forget(snapshot);
}

bool RamTier::swap_out(std::span<const PageId> pages, AccountId account,
                       std::vector<PageId>& copies) {
  const auto count = static_cast<int>(pages.size());
  if (!pool_.may_swap_out(account, count) || !make_room(account, count)) return false;
  for (const PageId page : pages) copies.push_back(save(page, account));
  swapped_pages_ += count;
  return true;
}

void RamTier::drop_swapped(SwappedOut& swapped) {
  for (const PageId page : swapped.pages) pool_.release(page);
  swapped_pages_ -= static_cast<int>(swapped.pages.size());
  swapped.pages.clear();
  swapped.computed = 0;
}

HostTierStats RamTier::stats() const {
  HostTierStats stats = counters_;
  stats.pages = pool_.size();
  stats.pages_in_use = swapped_pages_;
  stats.pages_cached = accounts().idle_pages();
  return stats;
}

bool RamTier::make_room(AccountId account, int pages) {
  if (pages > pool_.size()) return false;
  while (pool_.available() < pages) {
    const PageId page = pool_.choose_eviction(account);
    if (page == kNoPage) return false;
    evict(page);
  }
  return true;
}

void RamTier::evict(PageId page) {
  if (Snapshot* snapshot = index_.snapshots.find(page)) evict(*snapshot);
  if (!index_.tree.contains(page)) return;
  ++counters_.pages_evicted;
  index_.erase(page);
  pin(page);
  pool_.release(page);
}

PageId RamTier::save(PageId page, AccountId account) {
  const PageId copy = pool_.allocate(account);
  copies_.push(page, copy);
  ++counters_.pages_saved;
  return copy;
}

// Swapped-out pages are only counted, since an audit is not given their leases, which are empty.
bool RamTier::audit(PageId first) const {
  std::vector<bool> owned(pool_.size());
  int count = 0;
  const auto own = [&](PageId page) {
    owned[page - first] = true;
    ++count;
  };
  for (PageId page = first; page < first + pool_.size(); ++page) {
    const Snapshot* snapshot = index_.snapshots.find(page);
    const bool is_cached = index_.tree.contains(page) || snapshot != nullptr;
    if (is_cached != accounts().idle().contains(page)) return false;
    if (snapshot != nullptr && !contains(*snapshot)) return false;
    if (index_.tree.contains(page)) {
      own(page);
    } else if (snapshot != nullptr) {
      std::ranges::for_each(snapshot->pages, own);
    }
  }
  return count == std::count(owned.begin(), owned.end(), true) &&
         count + swapped_pages_ == pool_.size() - pool_.available() && pool_.audit(owned);
}

}  // namespace ternd
