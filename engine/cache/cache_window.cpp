// The part of the Cache that serves sliding layers. A full block never changes, so it becomes the
// Snapshot of its page of tokens, and leases share it with no copy. Without sliding layers, a lease
// has no blocks, and nothing here does anything.

#include <algorithm>

#include "engine/cache/cache.h"

namespace ternd {

std::span<const PageId> Cache::window_block(const Lease& lease, int page) const {
  const size_t size = limits_.window_pages;
  return std::span(lease.window).subspan((page - lease.first_window_page) * size, size);
}

int Cache::window_size(int first_page, Position length) const {
  return limits_.window_pages *
         std::min(pages_for(length) - first_page, most_window_blocks(limits_));
}

int Cache::shared_end(const Lease& lease) const {
  const bool shares = limits_.window_pages > 0 && lease.loading_to == 0;
  return shares ? lease.computed / kPageTokens : lease.first_window_page;
}

// Counts the pages of the match's window that other leases hold, and so cost no more.
int Cache::held_window_pages(const Match& match) const {
  if (limits_.window_pages == 0 || match.is_on_disk) return 0;
  int pages = 0;
  PageId anchor = match.last;
  for (int page = match.resumable / kPageTokens; page > first_anchor(limits_, match.resumable);
       --page) {
    if (index_.snapshots.find(anchor)->holders > 0) pages += limits_.window_pages;
    anchor = index_.tree.parent(anchor);
  }
  return pages;
}

// A hit's blocks are held or pinned before any page is allocated, which could evict them.
void Cache::hold_window(const Lease& lease) {
  for (int page = lease.first_window_page; page < shared_end(lease); ++page) {
    Snapshot& block = block_at(lease, page);
    if (ram_.contains(block)) {
      ram_.pin(block);
    } else {
      hold(block);
    }
  }
}

void Cache::fill_window(Lease& lease, Position length) {
  for (int page = lease.first_window_page; page < shared_end(lease); ++page) {
    const Snapshot& block = block_at(lease, page);
    if (ram_.contains(block)) {
      fill(lease.window, static_cast<int>(lease.window.size()) + block.size(), lease.account);
    } else {
      lease.window.insert(lease.window.end(), block.pages.begin(), block.pages.end());
    }
  }
  fill(lease.window, window_size(lease.first_window_page, length), lease.account);
}

void Cache::load_window(Lease& lease) {
  for (int page = lease.first_window_page; page < shared_end(lease); ++page) {
    const Snapshot& block = block_at(lease, page);
    if (!ram_.contains(block)) continue;
    ram_.load(block.pages, window_block(lease, page));
    ram_.unpin(block);
    publish_block(lease, page);
    block_at(lease, page).kept = true;
  }
}

// As with a page of tokens, the lease uses an equal block that the device has already, and replaces
// one that is in RAM.
void Cache::publish_block(Lease& lease, int page) {
  const std::span<const PageId> own = window_block(lease, page);
  Snapshot* existing = index_.snapshots.find(anchor_at(lease, page));
  if (existing != nullptr && !ram_.contains(*existing)) {
    hold(*existing);
    for (const PageId part : own) drop_reference(part);
    std::ranges::copy(existing->pages, lease.window.begin() + (own.data() - lease.window.data()));
    return;
  }
  if (existing != nullptr) ram_.forget(*existing);
  Snapshot& block = index_.snapshots.add(anchor_at(lease, page), own);
  block.holders = 1;
  block.kept_in_ram = existing != nullptr;
}

void Cache::slide_window(Lease& lease) {
  if (limits_.window_pages == 0) return;
  const int first = first_anchor(limits_, lease.computed);
  for (int page = lease.first_window_page; page < first; ++page) retire(block_at(lease, page));
  const int pages = (first - lease.first_window_page) * limits_.window_pages;
  lease.window.erase(lease.window.begin(), lease.window.begin() + pages);
  lease.first_window_page = first;
}

void Cache::release_window(Lease& lease) {
  const int shared = (shared_end(lease) - lease.first_window_page) * limits_.window_pages;
  for (int page = shared_end(lease); page-- > lease.first_window_page;) {
    block_at(lease, page).kept = true;
    let_go(block_at(lease, page));
  }
  for (const PageId page : std::span(lease.window).subspan(shared)) drop_reference(page);
  lease.window.clear();
  lease.first_window_page = 0;
}

}  // namespace ternd
