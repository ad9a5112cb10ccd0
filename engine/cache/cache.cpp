#include "engine/cache/cache.h"

#include <algorithm>
#include <utility>

#include "kernels/check.h"

namespace ternd {

Cache::Cache(const RunnerLimits& limits)
    : limits_(limits),
      pool_(limits.pages),
      index_(limits),
      accounts_(0, limits.pages),
      copies_(limits),
      ram_(limits, index_, copies_) {
  TERND_CHECK(limits.state_pages == 0 || limits.window_pages == 0);
}

void Cache::assign_account(Lease& lease, const Owner& owner) {
  lease.account = accounts_.assign_account(owner);
  ram_.accounts().assign_account(owner);
}

Match Cache::find(const std::string& scope, std::span<const Token> tokens,
                  const Lease& lease) const {
  const Position swapped = lease.swapped.computed;
  Match match;
  if (0 < swapped && swapped < kPageTokens) match = {.resumable = swapped, .is_swapped = true};
  PageId page = kNoPage;
  int anchored_from = 0;  // the pages of tokens from this one on all have a snapshot
  for (int index = 0; index < full_pages(static_cast<Position>(tokens.size())); ++index) {
    page = index_.tree.find(scope, page, page_key(limits_, tokens, lease.media, index));
    if (page == kNoPage) break;
    if (index < limits_.lead_pages) continue;
    const Position end = match.paged += kPageTokens;
    if (index_.snapshots.find(page) == nullptr) anchored_from = end / kPageTokens;
    const bool has_snapshots = anchored_from <= first_anchor(limits_, end);
    if (page_start(swapped) == end && (has_snapshots || limits_.state_pages > 0)) {
      match = {end, swapped, page, true};
    } else if (has_snapshots && resumable_boundary(lease.media, limits_.joins_media, end) == end) {
      match = {end, end, page};
    }
  }
  return match;
}

Match Cache::find_with_disk(const std::string& scope, std::span<const Token> tokens,
                            const Lease& lease) const {
  Match match{.resumable = static_cast<Position>(tokens.size()), .is_on_disk = true};
  PageId page = kNoPage;
  for (int index = 0; index < full_pages(match.resumable); ++index) {
    page = index_.tree.find(scope, page, page_key(limits_, tokens, lease.media, index));
    if (page == kNoPage) break;
    if (index < limits_.lead_pages) continue;
    match.paged += kPageTokens;
    match.last = page;
  }
  return match;
}

Position Cache::evicted_tokens(const std::string& scope, std::span<const Token> tokens,
                               const Lease& lease, Position paged) const {
  Position known = paged;
  EvictionHistory::Hash prefix = EvictionHistory::start(scope);
  for (int index = 0; index < full_pages(static_cast<Position>(tokens.size())); ++index) {
    prefix = EvictionHistory::extend(prefix, page_key(limits_, tokens, lease.media, index));
    if (index_.history.remembers(prefix))
      known = std::max(known, (index + 1 - limits_.lead_pages) * kPageTokens);
  }
  return known - paged;
}

bool Cache::acquire(Lease& lease, const Match& match, Position length, int spare) {
  TERND_CHECK(lease.empty() && match.resumable < length);
  const Position computed = match.is_on_disk ? match.paged : match.resumable;
  const int first_window_page = first_anchor(limits_, match.resumable);
  const int found = full_pages(computed);
  const int fresh = table_size(length) - found + limits_.tail_pages +
                    window_size(first_window_page, length) - held_window_pages(match);
  if (!may_take(lease, unheld_pages_up_to(match.last) + fresh + limits_.state_pages + spare)) {
    return false;
  }

  accounts_.open_lease(lease.account);
  lease.computed = computed;
  lease.loading_to = match.is_on_disk ? match.resumable : 0;
  lease.first_window_page = limits_.window_pages > 0 ? first_window_page : 0;
  const int in_ram = hold_path(lease, match.last);
  hold_window(lease);
  const bool has_snapshot =
      found > 0 && limits_.state_pages > 0 && !match.is_swapped && !match.is_on_disk;
  Snapshot* snapshot = has_snapshot ? index_.snapshots.find(match.last) : nullptr;
  // A snapshot in RAM stays there: a pause can swap the lease out, and so does not need one.
  const bool loads_snapshot = has_snapshot && ram_.contains(*snapshot);
  if (loads_snapshot) ram_.pin(*snapshot);
  if (has_snapshot && !loads_snapshot) restore(lease, *snapshot, fresh);

  fill(lease.state, limits_.state_pages, lease.account);
  fill(lease.tail, limits_.tail_pages, lease.account);
  loading_.clear();
  fill(loading_, in_ram, lease.account);
  fill(lease.pages, table_size(length), lease.account);
  fill_window(lease, length);

  load_from_ram(lease, match);
  load_window(lease);
  if (loads_snapshot) {
    ram_.load(snapshot->pages, lease.state);
    ram_.unpin(*snapshot);
  }
  ram_.drop_swapped(lease.swapped);
  return true;
}

bool Cache::grow(Lease& lease, Position length) {
  const int window = window_size(lease.first_window_page, length);
  const int missing = std::max(0, table_size(length) - static_cast<int>(lease.pages.size())) +
                      std::max(0, window - static_cast<int>(lease.window.size()));
  if (!has_room(lease, missing)) {
    if (!may_take(lease, missing)) return false;
    release_snapshot(lease);
  }
  fill(lease.pages, table_size(length), lease.account);
  fill(lease.window, window, lease.account);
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
  const int unshared = shared_end(lease);
  publish_pages(lease, scope, tokens);
  for (int page = unshared; page < shared_end(lease); ++page) publish_block(lease, page);
  slide_window(lease);
  if (end % kPageTokens != 0) return;
  if (limits_.state_pages > 0) take_snapshot(lease, keep_snapshot);
  for (int page = lease.first_window_page; keep_snapshot && page < shared_end(lease); ++page) {
    block_at(lease, page).kept = true;
  }
}

void Cache::publish_loaded(Lease& lease, const std::string& scope, std::span<const Token> tokens,
                           bool has_snapshots) {
  publish_pages(lease, scope, tokens);
  if (!has_snapshots) return;
  TERND_CHECK(std::exchange(lease.loading_to, 0) == lease.computed);
  if (limits_.state_pages > 0) take_snapshot(lease, /*keep=*/true);
  for (int page = lease.first_window_page; page < shared_end(lease); ++page) {
    publish_block(lease, page);
    block_at(lease, page).kept = true;
  }
}

void Cache::release(Lease& lease) {
  if (lease.empty()) return ram_.drop_swapped(lease.swapped);
  accounts_.close_lease(lease.account);
  if (lease.snapshot != nullptr) lease.snapshot->kept = true;
  release_snapshot(lease);
  release_window(lease);
  for (const PageId page : lease.state) drop_reference(page);
  for (const PageId page : lease.tail) drop_reference(page);
  std::for_each(lease.pages.rbegin(), lease.pages.rend(),
                [this](PageId page) { release_page(page); });
  lease.state.clear();
  lease.tail.clear();
  lease.pages.clear();
  lease.computed = lease.loading_to = 0;
}

void Cache::swap_out(Lease& lease) {
  // The prefix tree and the snapshots may hold all that it needs to resume.
  const bool is_covered =
      lease.computed % kPageTokens == 0 &&
      (lease.computed == 0 || limits_.state_pages == 0 || lease.snapshot != nullptr);
  if (!is_covered && ram_.swap_out(private_pages(lease), lease.account, lease.swapped.pages)) {
    lease.swapped.computed = lease.computed;
  }
  release(lease);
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
  for (PageId page = last; page != kNoPage; page = index_.tree.parent(page)) {
    if (!ram_.contains(page) && !is_idle(page)) break;
    ++count;
  }
  return count;
}

// Puts the tree's path to `last` into the lease, and returns how many of its last pages are in RAM.
int Cache::hold_path(Lease& lease, PageId last) {
  int in_ram = 0;
  lease.pages.resize(full_pages(lease.computed));
  for (auto page = lease.pages.rbegin(); page != lease.pages.rend(); ++page) {
    *page = std::exchange(last, index_.tree.parent(last));
    if (ram_.contains(*page)) {
      ram_.pin(*page);
      ++in_ram;
    } else {
      hold_page(*page);
    }
  }
  return in_ram;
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
  Snapshot* snapshot = index_.snapshots.find(page);
  if (snapshot != nullptr && !ram_.contains(*snapshot)) move_to_ram(*snapshot);
  if (!index_.tree.contains(page)) return;
  before_reuse_(page);
  if (!ram_.keep_page(page, accounts_.account_of(page))) {
    if (Snapshot* in_ram = index_.snapshots.find(page)) ram_.evict(*in_ram);
    index_.erase(page);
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
  if (index_.tree.contains(page) && pool_.references(page) == 1) accounts_.push_idle(page, 1);
}

void Cache::publish_pages(Lease& lease, const std::string& scope, std::span<const Token> tokens) {
  const auto end = static_cast<Position>(tokens.size());
  for (int index = full_pages(lease.computed); index < full_pages(end); ++index) {
    publish(lease, index, scope, page_key(limits_, tokens, lease.media, index));
  }
  lease.computed = end;
}

// Adds a full page to the tree. Equal prefixes give equal bits, so if the tree has the page
// already, the lease uses that one. If that one is in RAM, the lease's page replaces it.
void Cache::publish(Lease& lease, int index, const std::string& scope, const PageKey& key) {
  const PageId parent = index == 0 ? kNoPage : lease.pages[index - 1];
  const PageId existing = index_.tree.find(scope, parent, key);
  if (ram_.contains(existing)) {
    ram_.pin(existing);
    move_to_device(existing, lease.pages[index]);
    return;
  }
  if (existing != kNoPage) {
    hold_page(existing);
    drop_reference(std::exchange(lease.pages[index], existing));
    return;
  }
  const PageId page = lease.pages[index];
  index_.tree.insert(scope, parent, key, page);
  index_.history.note_published(scope, parent, key, page);
  pool_.retain(page);
  if (parent == kNoPage) return;
  accounts_.remove(page);
  accounts_.add(page, accounts_.account_of(parent));
}

void Cache::move_to_device(PageId copy, PageId page) {
  accounts_.remove(page);
  accounts_.add(page, ram_.accounts().account_of(copy));
  pool_.retain(page);
  ram_.hand_over(copy, page);
}

// This runs only once all the device pages are allocated. Otherwise an eviction could reuse a RAM
// page that has yet to be loaded, and each copy would have to wait for all the copies before it.
void Cache::load_from_ram(Lease& lease, const Match& match) {
  const std::span<PageId> path = std::span(lease.pages).first(full_pages(lease.computed));
  const std::span<PageId> in_ram = path.last(loading_.size());
  ram_.load(in_ram, loading_);
  for (size_t i = 0; i < in_ram.size(); ++i) {
    move_to_device(std::exchange(in_ram[i], loading_[i]), loading_[i]);
  }
  if (match.is_swapped) ram_.load(lease.swapped.pages, private_pages(lease));
}

// In the order of SwappedOut::pages. The result is valid until the next call.
std::span<const PageId> Cache::private_pages(const Lease& lease) {
  const auto unfinished = page_table(lease, lease.computed).subspan(full_pages(lease.computed));
  std::span<const PageId> block;
  if (!unfinished.empty()) block = window_block(lease, shared_end(lease));
  private_pages_.clear();
  for (const std::span<const PageId> pages : {unfinished, {lease.tail}, {lease.state}, block}) {
    private_pages_.insert(private_pages_.end(), pages.begin(), pages.end());
  }
  return private_pages_;
}

}  // namespace ternd
