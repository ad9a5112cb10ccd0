// The part of the Cache that moves pages between the device and RAM.

#include <utility>

#include "engine/cache/cache.h"

namespace ternd {

void Cache::swap_out(Lease& lease) {
  const auto unfinished = page_table(lease, lease.computed).subspan(full_pages(lease.computed));
  const int count = static_cast<int>(unfinished.size()) + tail_pages_ + state_pages_;
  // The prefix tree and the snapshots may hold all that it needs to resume.
  const bool is_covered = lease.computed % kPageTokens == 0 &&
                          (lease.computed == 0 || state_pages_ == 0 || lease.snapshot != nullptr);
  if (!is_covered && host_.may_swap_out(lease.account, count) &&
      make_host_room(lease.account, count)) {
    lease.swapped.computed = lease.computed;
    for (const std::span<const PageId> pages : {unfinished, {lease.tail}, {lease.state}}) {
      for (const PageId page : pages) lease.swapped.pages.push_back(save(page, lease.account));
    }
    swapped_pages_ += count;
  }
  release(lease);
}

void Cache::drop_swapped(Lease& lease) {
  for (const PageId page : lease.swapped.pages) host_.release(page);
  swapped_pages_ -= static_cast<int>(lease.swapped.pages.size());
  lease.swapped.pages.clear();
  lease.swapped.computed = 0;
}

HostTierStats Cache::host_stats() const {
  HostTierStats stats = host_counters_;
  stats.pages = host_.size();
  stats.pages_in_use = swapped_pages_;
  stats.pages_cached = host_.accounts.idle_pages();
  return stats;
}

bool Cache::make_host_room(AccountId account, int pages) {
  if (pages > host_.size()) return false;
  while (host_.available() < pages) {
    const PageId page = host_.choose_eviction(account);
    if (page == kNoPage) return false;
    evict_from_host(page);
  }
  return true;
}

void Cache::evict_from_host(PageId page) {
  if (Snapshot* snapshot = snapshots_.find(page)) discard(*snapshot);
  if (!tree_.contains(page)) return;
  ++host_counters_.pages_evicted;
  history_.note_evicted(page);
  tree_.erase(page);
  host_.accounts.remove_idle(page, 1);
  host_.release(page);
}

PageId Cache::save(PageId page, AccountId account) {
  const PageId copy = host_.allocate(account);
  copies_.push(page, copy);
  ++host_counters_.pages_saved;
  return copy;
}

void Cache::load(std::span<const PageId> from, std::span<const PageId> to) {
  copies_.push(from, to);
  host_counters_.pages_loaded += std::ssize(to);
}

void Cache::save_snapshot(PageId anchor, std::span<const PageId> state, AccountId account) {
  if (!make_host_room(account, state_pages_)) return;
  new_snapshot_in_host_.clear();
  for (const PageId page : state) new_snapshot_in_host_.push_back(save(page, account));
  snapshots_.add(anchor, new_snapshot_in_host_);
  host_.accounts.push_idle(new_snapshot_in_host_.front(), state_pages_);
}

// The snapshot's device pages are freed first. They keep their content until the copies have run.
void Cache::move_to_host(Snapshot& snapshot) {
  const AccountId account = accounts_.account_of(snapshot.pages.front());
  const PageId anchor = snapshot.anchor;
  evicted_snapshot_ = snapshot.pages;
  discard(snapshot);
  save_snapshot(anchor, evicted_snapshot_, account);
}

// Returns false if RAM has no room. The page then has no descendants left, since those in RAM were
// idle pages of the same account, which `make_host_room` may always evict.
bool Cache::move_to_host(PageId page) {
  const AccountId account = accounts_.account_of(page);
  PageId copy = host_.take_mirror(page, account);
  if (copy == kNoPage) {
    if (!make_host_room(account, 1)) return false;
    copy = save(page, account);
  }
  rename(page, copy);
  host_.accounts.push_idle(copy, 1);
  return true;
}

void Cache::move_to_device(PageId copy, PageId page) {
  accounts_.remove(page);
  accounts_.add(page, host_.accounts.account_of(copy));
  pool_.retain(page);
  rename(copy, page);
  host_.keep_as_mirror(copy, page);
}

void Cache::rename(PageId from, PageId to) {
  tree_.rename(from, to);
  snapshots_.move_anchor(from, to);
  history_.note_moved(from, to);
}

// This runs only once all the device pages are allocated. Otherwise an eviction could reuse a RAM
// page that has yet to be loaded, and each copy would have to wait for all the copies before it.
void Cache::load_from_host(Lease& lease, const Match& match) {
  const std::span<PageId> path = std::span(lease.pages).first(full_pages(lease.computed));
  const std::span<PageId> in_host = path.last(loading_.size());
  load(in_host, loading_);
  for (size_t i = 0; i < in_host.size(); ++i) {
    move_to_device(std::exchange(in_host[i], loading_[i]), loading_[i]);
  }
  if (!match.is_swapped) return;
  std::span<const PageId> saved = lease.swapped.pages;
  const auto unfinished = page_table(lease, lease.computed).subspan(path.size());
  for (const std::span<const PageId> pages : {unfinished, {lease.tail}, {lease.state}}) {
    load(saved, pages);
    saved = saved.subspan(pages.size());
  }
}

}  // namespace ternd
