// The part of the Cache that takes, restores and discards snapshots.

#include <algorithm>
#include <utility>

#include "engine/cache/cache.h"

namespace ternd {

const Snapshot* Cache::device_snapshot(const Lease& lease, int page) const {
  const Snapshot* snapshot = index_.snapshots.find(anchor_at(lease, page));
  return snapshot == nullptr || ram_.contains(*snapshot) ? nullptr : snapshot;
}

void Cache::keep_snapshot_in_ram(const Lease& lease) {
  for (int page = first_anchor(limits_, lease.computed); page < lease.computed / kPageTokens;
       ++page) {
    if (Snapshot* snapshot = index_.snapshots.find(anchor_at(lease, page))) {
      snapshot->kept_in_ram = true;
    } else {
      ram_.keep_snapshot(anchor_at(lease, page), lease.state, lease.account);
    }
  }
}

void Cache::release_snapshot(Lease& lease) {
  if (Snapshot* snapshot = std::exchange(lease.snapshot, nullptr)) let_go(*snapshot);
}

void Cache::restore(Lease& lease, Snapshot& snapshot, int pages_to_come) {
  if (snapshot.holders == 0 && !has_room(lease, 2 * snapshot.size() + pages_to_come)) {
    // There is no room for a copy, so the snapshot itself becomes the live state.
    lease.state = snapshot.pages;
    for (const PageId page : lease.state) pool_.retain(page);
    move_to_ram(snapshot);
    return;
  }
  hold(snapshot);
  lease.snapshot = &snapshot;
  fill(lease.state, snapshot.size(), lease.account);
  copies_.push(snapshot.pages, lease.state);
}

void Cache::take_snapshot(Lease& lease, bool keep) {
  if (Snapshot* previous = std::exchange(lease.snapshot, nullptr)) retire(*previous);

  const PageId anchor = lease.pages[full_pages(lease.computed) - 1];
  if (Snapshot* existing = index_.snapshots.find(anchor)) {
    if (ram_.contains(*existing)) return;
    hold(*existing);
    lease.snapshot = existing;
  } else if (has_room(lease, limits_.state_pages)) {
    new_snapshot_.clear();
    fill(new_snapshot_, limits_.state_pages, lease.account);
    copies_.push(lease.state, new_snapshot_);
    lease.snapshot = &index_.snapshots.add(anchor, new_snapshot_);
    lease.snapshot->holders = 1;
    lease.snapshot->kept = keep;
  } else if (keep) {
    ram_.keep_snapshot(anchor, lease.state, lease.account);
  }
}

// A snapshot that a second sequence has used is likely to be wanted again, so it is marked as kept.
void Cache::hold(Snapshot& snapshot) {
  if (snapshot.holders++ == 0) accounts_.remove_idle(snapshot.pages.front(), snapshot.size());
  snapshot.kept = true;
}

void Cache::let_go(Snapshot& snapshot) {
  if (--snapshot.holders == 0) accounts_.push_idle(snapshot.pages.front(), snapshot.size());
}

// For a snapshot that one of its holders has left behind.
void Cache::retire(Snapshot& snapshot) {
  let_go(snapshot);
  if (snapshot.holders > 0 || snapshot.kept) return;
  if (snapshot.kept_in_ram) return move_to_ram(snapshot);
  discard(snapshot);
}

void Cache::discard(Snapshot& snapshot) {
  accounts_.remove_idle(snapshot.pages.front(), snapshot.size());
  std::for_each(snapshot.pages.rbegin(), snapshot.pages.rend(), std::ref(before_reuse_));
  for (const PageId page : snapshot.pages) drop_reference(page);
  index_.snapshots.remove(snapshot);
}

// The snapshot's device pages are freed first. They keep their content until the copies have run.
void Cache::move_to_ram(Snapshot& snapshot) {
  const AccountId account = accounts_.account_of(snapshot.pages.front());
  const PageId anchor = snapshot.anchor;
  evicted_snapshot_ = snapshot.pages;
  discard(snapshot);
  ram_.keep_snapshot(anchor, evicted_snapshot_, account);
}

}  // namespace ternd
