#include <algorithm>

#include "engine/cache/cache.h"

namespace ternd {

bool Cache::audit(std::span<const Lease* const> leases) const {
  return pool_.audit() && index_.tree.audit() && index_.snapshots.audit() &&
         accounts_.audit(pool_) &&
         std::ranges::all_of(leases, [this](const Lease* lease) { return audit_lease(*lease); }) &&
         audit_references(leases) && audit_idle(accounts_) && copies_.audit() &&
         ram_.audit(limits_.pages) && audit_idle(ram_.accounts());
}

bool Cache::audit_lease(const Lease& lease) const {
  if (std::ssize(lease.state) != limits_.state_pages ||
      std::ssize(lease.tail) != limits_.tail_pages)
    return false;
  if (std::ssize(lease.pages) < table_size(lease.computed)) return false;
  if (!lease.swapped.pages.empty()) return false;
  PageId parent = kNoPage;
  bool snapshot_on_path = lease.snapshot == nullptr;
  for (int index = 0; index < std::ssize(lease.pages); ++index) {
    const PageId page = lease.pages[index];
    const bool full = index < full_pages(lease.computed);
    if (ram_.contains(page) || index_.tree.contains(page) != full) return false;
    if (full ? index_.tree.parent(page) != parent : pool_.references(page) != 1) return false;
    snapshot_on_path = snapshot_on_path || lease.snapshot->anchor == page;
    parent = page;
  }
  return snapshot_on_path && audit_window(lease);
}

bool Cache::audit_window(const Lease& lease) const {
  if (limits_.window_pages == 0) return lease.window.empty();
  const Position position = std::max(lease.computed, lease.loading_to);
  const int blocks = static_cast<int>(lease.window.size()) / limits_.window_pages;
  const int end = lease.first_window_page + blocks;
  if (lease.first_window_page != first_anchor(limits_, position)) return false;
  if (end < pages_for(position) || blocks > most_window_blocks(limits_)) return false;
  for (int page = lease.first_window_page; page < shared_end(lease); ++page) {
    const Snapshot* block = device_snapshot(lease, page);
    if (block == nullptr || !std::ranges::equal(block->pages, window_block(lease, page)))
      return false;
  }
  return true;
}

void Cache::count_holdings(const Lease& lease, std::vector<int>& references,
                           std::vector<int>& snapshot_holders) const {
  for (const PageId page : lease.pages) ++references[page];
  for (const PageId page : lease.state) ++references[page];
  for (const PageId page : lease.tail) ++references[page];
  if (lease.snapshot != nullptr) ++snapshot_holders[lease.snapshot->anchor];
  size_t shared = 0;
  for (int page = lease.first_window_page; page < shared_end(lease); ++page) {
    ++snapshot_holders[anchor_at(lease, page)];
    shared += limits_.window_pages;
  }
  for (const PageId page : std::span(lease.window).subspan(shared)) ++references[page];
}

bool Cache::audit_references(std::span<const Lease* const> leases) const {
  std::vector<int> references(pool_.touched());
  std::vector<int> snapshot_holders(pool_.touched());  // by anchor
  for (const Lease* lease : leases) count_holdings(*lease, references, snapshot_holders);
  for (PageId page = 0; page < pool_.touched(); ++page) {
    if (!index_.tree.contains(page)) continue;
    if (ram_.contains(index_.tree.parent(page))) return false;
    if (is_idle(page) != (references[page]++ == 0)) return false;
    const Snapshot* snapshot = index_.snapshots.find(page);
    if (snapshot == nullptr) continue;
    if (snapshot->holders != snapshot_holders[page]) return false;
    if (ram_.contains(snapshot->pages.front()) && snapshot->holders == 0) continue;
    if (is_idle(snapshot->pages.front()) != (snapshot->holders == 0)) return false;
    for (const PageId part : snapshot->pages) ++references[part];
  }
  for (PageId page = 0; page < pool_.touched(); ++page) {
    if (pool_.references(page) != references[page]) return false;
  }
  return true;
}

// Pages must be queued after their descendants, and in the same account.
bool Cache::audit_idle(const PageAccounts& accounts) const {
  std::vector<bool> passed(limits_.pages + limits_.host_pages);
  for (AccountId account = 0; account < accounts.accounts(); ++account) {
    int pages = 0;
    for (const auto& entry : accounts.idle().entries(account)) {
      const PageId page = entry.page;
      if (accounts.account_of(page) != account) return false;
      const bool in_tree = index_.tree.contains(page);
      if (!in_tree && index_.snapshots.find(page) == nullptr) return false;
      const PageId parent = in_tree ? index_.tree.parent(page) : kNoPage;
      const PageAccounts& tier = ram_.contains(parent) ? ram_.accounts() : accounts_;
      if (parent != kNoPage && (passed[parent] || tier.account_of(parent) != account)) return false;
      passed[page] = true;
      pages += in_tree ? 1 : snapshot_pages(limits_);
    }
    if (pages != accounts.idle_pages(account)) return false;
  }
  return true;
}

}  // namespace ternd
