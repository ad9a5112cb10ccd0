// The part of the Cache that moves pages between the device and RAM.

#include <utility>

#include "engine/cache/cache.h"

namespace ternd {

void Cache::park(Lease& lease) {
  const auto unfinished = page_table(lease, lease.computed).subspan(full_pages(lease.computed));
  const int count = static_cast<int>(unfinished.size()) + tail_pages_ + state_pages_;
  const bool is_covered = lease.computed % kPageTokens == 0 &&
                          (lease.computed == 0 || state_pages_ == 0 || lease.snapshot != nullptr);
  if (!is_covered && host_.may_pin(lease.account, count) && make_host_room(lease.account, count)) {
    lease.parked.computed = lease.computed;
    for (const std::span<const PageId> pages : {unfinished, {lease.tail}, {lease.state}}) {
      for (const PageId page : pages) lease.parked.pages.push_back(save(page, lease.account));
    }
    parked_pages_ += count;
  }
  release(lease);
}

void Cache::drop_parked(Lease& lease) {
  for (const PageId page : lease.parked.pages) host_.release(page);
  parked_pages_ -= static_cast<int>(lease.parked.pages.size());
  lease.parked.pages.clear();
  lease.parked.computed = 0;
}

bool Cache::issue_copies(const Lease& lease, int& transfers) {
  return copies_.issue_for(lease.state, transfers) && copies_.issue_for(lease.tail, transfers) &&
         copies_.issue_for(lease.pages, transfers);
}

HostTierStats Cache::host_stats() const {
  HostTierStats stats = host_counters_;
  stats.pages = host_.size();
  stats.pages_in_use = parked_pages_;
  stats.pages_cached = host_.holdings().idle_pages();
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
  host_.remove_idle(page, 1);
  host_.release(page);
}

PageId Cache::save(PageId page, AccountId account) {
  const PageId copy = host_.allocate(account);
  copies_.push(page, copy);
  ++host_counters_.pages_saved;
  return copy;
}

void Cache::load(std::span<const PageId> from, std::span<const PageId> to) {
  for (size_t i = 0; i < to.size(); ++i) copies_.push(from[i], to[i]);
  host_counters_.pages_loaded += std::ssize(to);
}

void Cache::save_snapshot(PageId anchor, std::span<const PageId> state, AccountId account) {
  if (!make_host_room(account, state_pages_)) return;
  new_snapshot_in_host_.clear();
  for (const PageId page : state) new_snapshot_in_host_.push_back(save(page, account));
  snapshots_.add(anchor, new_snapshot_in_host_);
  host_.push_idle(new_snapshot_in_host_.front(), state_pages_);
}

// Its pages keep their content until a later copy or step writes them.
void Cache::spill(Snapshot& snapshot) {
  const AccountId account = accounts_.account_of(snapshot.pages.front());
  const PageId anchor = snapshot.anchor;
  spilled_ = snapshot.pages;
  discard(snapshot);
  save_snapshot(anchor, spilled_, account);
}

// Its descendants in RAM are its account's and idle, so it has none if no room can be made.
bool Cache::spill(PageId page) {
  const AccountId account = accounts_.account_of(page);
  PageId copy = host_.claim_mirror(page, account);
  if (copy == kNoPage) {
    if (!make_host_room(account, 1)) return false;
    copy = save(page, account);
  }
  rename(page, copy);
  host_.push_idle(copy, 1);
  return true;
}

void Cache::promote(PageId copy, PageId page) {
  accounts_.remove(page);
  accounts_.add(page, host_.account_of(copy));
  pool_.retain(page);
  rename(copy, page);
  host_.keep_as_mirror(copy, page);
}

void Cache::rename(PageId from, PageId to) {
  tree_.rename(from, to);
  snapshots_.move_anchor(from, to);
  history_.note_moved(from, to);
}

// Nothing that is read from RAM becomes reusable before every device page has been found. So no
// page is saved over one that has yet to be loaded, which would chain each copy to all before it.
void Cache::load_from_host(Lease& lease, const Match& match) {
  const std::span<PageId> path = std::span(lease.pages).first(full_pages(lease.computed));
  const std::span<PageId> in_host = path.last(loading_.size());
  load(in_host, loading_);
  for (size_t i = 0; i < in_host.size(); ++i) {
    promote(std::exchange(in_host[i], loading_[i]), loading_[i]);
  }
  if (!match.is_parked) return;
  std::span<const PageId> saved = lease.parked.pages;
  const auto unfinished = page_table(lease, lease.computed).subspan(path.size());
  for (const std::span<const PageId> pages : {unfinished, {lease.tail}, {lease.state}}) {
    load(saved, pages);
    saved = saved.subspan(pages.size());
  }
}

}  // namespace ternd
