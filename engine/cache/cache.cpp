#include "engine/cache/cache.h"

#include <algorithm>
#include <utility>

#include "kernels/check.h"

namespace ternd {

Cache::Cache(const RunnerLimits& limits)
    : state_pages_(limits.state_pages),
      lead_pages_(limits.lead_pages),
      tail_pages_(limits.tail_pages),
      pool_(limits.pages),
      tree_(limits.pages + limits.host_pages),
      snapshots_(limits.pages + limits.host_pages, limits.state_pages),
      accounts_(0, limits.pages),
      host_(limits),
      history_(limits.pages + limits.host_pages),
      copies_(limits) {}

void Cache::assign_account(Lease& lease, const Owner& owner) {
  lease.account = accounts_.assign_account(owner);
  host_.accounts.assign_account(owner);
}

Match Cache::find(const std::string& scope, std::span<const Token> tokens, Position swapped) const {
  Match match;
  if (0 < swapped && swapped < kPageTokens) match = {.resumable = swapped, .is_swapped = true};
  PageId page = kNoPage;
  for (int index = 0; index < full_pages(static_cast<Position>(tokens.size())); ++index) {
    page = tree_.find(scope, page, key_at(tokens, index));
    if (page == kNoPage) break;
    if (index < lead_pages_) continue;
    match.paged += kPageTokens;
    const bool is_swapped = page_start(swapped) == match.paged;
    if (is_swapped || state_pages_ == 0 || snapshots_.find(page) != nullptr) {
      match = {match.paged, is_swapped ? swapped : match.paged, page, is_swapped};
    }
  }
  return match;
}

Position Cache::evicted_tokens(const std::string& scope, std::span<const Token> tokens,
                               const Match& match) const {
  Position known = match.paged;
  EvictionHistory::Hash prefix = EvictionHistory::start(scope);
  for (int index = 0; index < full_pages(static_cast<Position>(tokens.size())); ++index) {
    prefix = EvictionHistory::extend(prefix, key_at(tokens, index));
    if (history_.remembers(prefix))
      known = std::max(known, (index + 1 - lead_pages_) * kPageTokens);
  }
  return known - match.paged;
}

bool Cache::acquire(Lease& lease, const Match& match, Position length, int spare) {
  TERND_CHECK(lease.empty() && match.resumable < length);
  const int found = full_pages(match.resumable);
  const int fresh = table_size(length) - found + tail_pages_;
  if (!may_take(lease, unheld_pages_up_to(match.last) + fresh + state_pages_ + spare)) return false;

  accounts_.open_lease(lease.account);
  lease.computed = match.resumable;
  const int in_host = hold_path(lease, match.last);
  const bool has_snapshot = found > 0 && state_pages_ > 0 && !match.is_swapped;
  Snapshot* snapshot = has_snapshot ? snapshots_.find(match.last) : nullptr;
  // A snapshot in RAM stays there: a pause can swap the lease out, and so does not need one.
  const bool loads_snapshot = has_snapshot && host_.contains(snapshot->pages.front());
  if (loads_snapshot) host_.accounts.remove_idle(snapshot->pages.front(), state_pages_);
  if (has_snapshot && !loads_snapshot) restore(lease, *snapshot, fresh);

  fill(lease.state, state_pages_, lease.account);
  fill(lease.tail, tail_pages_, lease.account);
  loading_.clear();
  fill(loading_, in_host, lease.account);
  fill(lease.pages, table_size(length), lease.account);

  load_from_host(lease, match);
  if (loads_snapshot) {
    load(snapshot->pages, lease.state);
    host_.accounts.push_idle(snapshot->pages.front(), state_pages_);
  }
  drop_swapped(lease);
  return true;
}

bool Cache::grow(Lease& lease, Position length) {
  const int missing = table_size(length) - static_cast<int>(lease.pages.size());
  if (!has_room(lease, missing)) {
    if (!may_take(lease, missing)) return false;
    release_snapshot(lease);
  }
  fill(lease.pages, table_size(length), lease.account);
  return true;
}

bool Cache::frees_pages_for(const Lease& holder, const Lease& taker) const {
  return holder.account == taker.account || is_alone(taker) ||
         accounts_.is_over_share(holder.account, taker.account);
}

void Cache::advance(Lease& lease, const std::string& scope, std::span<const Token> tokens,
                    bool keep_snapshot) {
  const auto end = static_cast<Position>(tokens.size());
  TERND_CHECK(end > lease.computed && table_size(end) <= std::ssize(lease.pages));
  for (int index = full_pages(lease.computed); index < full_pages(end); ++index) {
    publish(lease, index, scope, key_at(tokens, index));
  }
  lease.computed = end;
  if (state_pages_ > 0 && end % kPageTokens == 0) take_snapshot(lease, keep_snapshot);
}

void Cache::release_snapshot(Lease& lease) {
  Snapshot* snapshot = std::exchange(lease.snapshot, nullptr);
  if (snapshot == nullptr || --snapshot->holders > 0) return;
  accounts_.push_idle(snapshot->pages.front(), state_pages_);
}

void Cache::release(Lease& lease) {
  if (lease.empty()) return drop_swapped(lease);
  accounts_.close_lease(lease.account);
  if (lease.snapshot != nullptr) lease.snapshot->kept = true;
  release_snapshot(lease);
  for (const PageId page : lease.state) drop_reference(page);
  for (const PageId page : lease.tail) drop_reference(page);
  std::for_each(lease.pages.rbegin(), lease.pages.rend(),
                [this](PageId page) { release_page(page); });
  lease.state.clear();
  lease.tail.clear();
  lease.pages.clear();
  lease.computed = 0;
}

bool Cache::is_alone(const Lease& lease) const {
  return accounts_.leases(lease.account) == (lease.empty() ? 0 : 1);
}

bool Cache::has_room(const Lease& lease, int pages) const {
  if (pages <= pool_.available()) return true;
  const int reserved = accounts_.reserved_from(lease.account);
  return pages <= pool_.available() + accounts_.idle_pages() - reserved;
}

// Any one request must be able to finish, so an account's only lease may take other accounts'
// reserved pages for its keys, values and live state.
bool Cache::may_take(const Lease& lease, int pages) const {
  if (is_alone(lease)) return pages <= pool_.available() + accounts_.idle_pages();
  return has_room(lease, pages);
}

int Cache::unheld_pages_up_to(PageId last) const {
  int count = 0;
  for (PageId page = last; page != kNoPage; page = tree_.parent(page)) {
    if (!host_.contains(page) && !is_idle(page)) break;
    ++count;
  }
  return count;
}

// Lead pages are complete when the first page is.
int Cache::full_pages(Position length) const {
  return length < kPageTokens ? 0 : lead_pages_ + length / kPageTokens;
}

PageTokens Cache::key_at(std::span<const Token> tokens, int index) const {
  const size_t page = std::max(index - lead_pages_, 0);
  return tokens.subspan(page * kPageTokens).first<kPageTokens>();
}

// Puts the tree's path to `last` into the lease, and returns how many of its last pages are in RAM.
int Cache::hold_path(Lease& lease, PageId last) {
  int in_host = 0;
  lease.pages.resize(full_pages(lease.computed));
  for (auto page = lease.pages.rbegin(); page != lease.pages.rend(); ++page) {
    *page = std::exchange(last, tree_.parent(last));
    if (host_.contains(*page)) {
      host_.accounts.remove_idle(*page, 1);
      ++in_host;
    } else {
      hold_page(*page);
    }
  }
  return in_host;
}

void Cache::fill(std::vector<PageId>& pages, int size, AccountId account) {
  while (std::ssize(pages) < size) {
    if (pool_.available() == 0) evict(account);
    pages.push_back(pool_.allocate());
    accounts_.add(pages.back(), account);
  }
}

void Cache::evict(AccountId taker) {
  const PageId page = accounts_.choose_eviction(taker);
  TERND_CHECK(page != kNoPage);
  ++evictions_;
  Snapshot* snapshot = snapshots_.find(page);
  if (snapshot != nullptr && !host_.contains(snapshot->pages.front())) move_to_host(*snapshot);
  if (!tree_.contains(page)) return;
  if (!move_to_host(page)) {
    if (Snapshot* in_host = snapshots_.find(page)) discard(*in_host);
    history_.note_evicted(page);
    tree_.erase(page);
  }
  accounts_.remove_idle(page, 1);
  drop_reference(page);
}

void Cache::drop_reference(PageId page) {
  pool_.release(page);
  if (pool_.references(page) == 0) accounts_.remove(page);
}

void Cache::hold_page(PageId page) {
  if (is_idle(page)) accounts_.remove_idle(page, 1);
  pool_.retain(page);
}

void Cache::release_page(PageId page) {
  drop_reference(page);
  if (tree_.contains(page) && pool_.references(page) == 1) accounts_.push_idle(page, 1);
}

// Adds a full page to the tree. Equal prefixes give equal bits, so if the tree has the page
// already, the lease uses that one. If that one is in RAM, the lease's page replaces it.
void Cache::publish(Lease& lease, int index, const std::string& scope, PageTokens tokens) {
  const PageId parent = index == 0 ? kNoPage : lease.pages[index - 1];
  const PageId existing = tree_.find(scope, parent, tokens);
  if (host_.contains(existing)) {
    host_.accounts.remove_idle(existing, 1);
    move_to_device(existing, lease.pages[index]);
    return;
  }
  if (existing != kNoPage) {
    hold_page(existing);
    drop_reference(std::exchange(lease.pages[index], existing));
    return;
  }
  const PageId page = lease.pages[index];
  tree_.insert(scope, parent, tokens, page);
  history_.note_published(scope, parent, tokens, page);
  pool_.retain(page);
  if (parent == kNoPage) return;
  accounts_.remove(page);
  accounts_.add(page, accounts_.account_of(parent));
}

void Cache::restore(Lease& lease, Snapshot& snapshot, int pages_to_come) {
  if (snapshot.holders == 0 && !has_room(lease, 2 * state_pages_ + pages_to_come)) {
    // There is no room for a copy, so the snapshot itself becomes the live state.
    lease.state = snapshot.pages;
    for (const PageId page : lease.state) pool_.retain(page);
    move_to_host(snapshot);
    return;
  }
  hold_snapshot(lease, snapshot);
  fill(lease.state, state_pages_, lease.account);
  copies_.push(snapshot.pages, lease.state);
}

void Cache::take_snapshot(Lease& lease, bool keep) {
  Snapshot* previous = lease.snapshot;
  release_snapshot(lease);
  if (previous != nullptr && previous->holders == 0 && !previous->kept) discard(*previous);

  const PageId anchor = lease.pages[full_pages(lease.computed) - 1];
  if (Snapshot* existing = snapshots_.find(anchor)) {
    if (!host_.contains(existing->pages.front())) hold_snapshot(lease, *existing);
  } else if (has_room(lease, state_pages_)) {
    new_snapshot_.clear();
    fill(new_snapshot_, state_pages_, lease.account);
    copies_.push(lease.state, new_snapshot_);
    lease.snapshot = &snapshots_.add(anchor, new_snapshot_);
    lease.snapshot->holders = 1;
    lease.snapshot->kept = keep;
  } else if (keep) {
    save_snapshot(anchor, lease.state, lease.account);
  }
}

// A snapshot that a second sequence has used is likely to be wanted again, so it is marked as kept.
void Cache::hold_snapshot(Lease& lease, Snapshot& snapshot) {
  if (snapshot.holders++ == 0) accounts_.remove_idle(snapshot.pages.front(), state_pages_);
  snapshot.kept = true;
  lease.snapshot = &snapshot;
}

void Cache::discard(Snapshot& snapshot) {
  if (host_.contains(snapshot.pages.front())) {
    host_.accounts.remove_idle(snapshot.pages.front(), state_pages_);
    for (const PageId page : snapshot.pages) host_.release(page);
    host_counters_.pages_evicted += state_pages_;
  } else {
    accounts_.remove_idle(snapshot.pages.front(), state_pages_);
    for (const PageId page : snapshot.pages) drop_reference(page);
  }
  snapshots_.remove(snapshot);
}

}  // namespace ternd
