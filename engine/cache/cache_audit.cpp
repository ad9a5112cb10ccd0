#include <algorithm>

#include "engine/cache/cache.h"

namespace ternd {

bool Cache::audit(std::span<const Lease* const> leases) const {
  return pool_.audit() && tree_.audit() && snapshots_.audit() && accounts_.audit(pool_) &&
         std::ranges::all_of(leases, [this](const Lease* lease) { return audit_lease(*lease); }) &&
         audit_references(leases) && audit_idle(accounts_) && copies_.audit() && audit_host();
}

bool Cache::audit_lease(const Lease& lease) const {
  if (std::ssize(lease.state) != state_pages_ || std::ssize(lease.tail) != tail_pages_)
    return false;
  if (std::ssize(lease.pages) < table_size(lease.computed)) return false;
  if (!lease.swapped.pages.empty()) return false;
  PageId parent = kNoPage;
  bool snapshot_on_path = lease.snapshot == nullptr;
  for (int index = 0; index < std::ssize(lease.pages); ++index) {
    const PageId page = lease.pages[index];
    const bool full = index < full_pages(lease.computed);
    if (host_.contains(page) || tree_.contains(page) != full) return false;
    if (full ? tree_.parent(page) != parent : pool_.references(page) != 1) return false;
    snapshot_on_path = snapshot_on_path || lease.snapshot->anchor == page;
    parent = page;
  }
  return snapshot_on_path;
}

bool Cache::audit_references(std::span<const Lease* const> leases) const {
  std::vector<int> references(pool_.touched());
  std::vector<int> snapshot_holders(pool_.touched());  // by anchor
  for (const Lease* lease : leases) {
    for (const PageId page : lease->pages) ++references[page];
    for (const PageId page : lease->state) ++references[page];
    for (const PageId page : lease->tail) ++references[page];
    if (lease->snapshot != nullptr) ++snapshot_holders[lease->snapshot->anchor];
  }
  for (PageId page = 0; page < pool_.touched(); ++page) {
    if (!tree_.contains(page)) continue;
    if (host_.contains(tree_.parent(page))) return false;
    if (is_idle(page) != (references[page]++ == 0)) return false;
    const Snapshot* snapshot = snapshots_.find(page);
    if (snapshot == nullptr) continue;
    if (snapshot->holders != snapshot_holders[page]) return false;
    if (host_.contains(snapshot->pages.front()) && snapshot->holders == 0) continue;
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
  std::vector<bool> passed(pool_.size() + host_.size());
  for (AccountId account = 0; account < accounts.accounts(); ++account) {
    int pages = 0;
    for (const auto& entry : accounts.idle().entries(account)) {
      const PageId page = entry.page;
      if (accounts.account_of(page) != account) return false;
      const bool in_tree = tree_.contains(page);
      if (!in_tree && snapshots_.find(page) == nullptr) return false;
      const PageId parent = in_tree ? tree_.parent(page) : kNoPage;
      const PageAccounts& tier = host_.contains(parent) ? host_.accounts : accounts_;
      if (parent != kNoPage && (passed[parent] || tier.account_of(parent) != account)) return false;
      passed[page] = true;
      pages += in_tree ? 1 : state_pages_;
    }
    if (pages != accounts.idle_pages(account)) return false;
  }
  return true;
}

// Swapped-out pages are only counted, since `audit` is not given their leases, which are empty.
bool Cache::audit_host() const {
  const PageId first = pool_.size();
  std::vector<bool> owned(host_.size());
  int count = 0;
  const auto own = [&](PageId page) {
    owned[page - first] = true;
    ++count;
  };
  for (PageId page = first; page < first + host_.size(); ++page) {
    const Snapshot* snapshot = snapshots_.find(page);
    const bool is_cached = tree_.contains(page) || snapshot != nullptr;
    if (is_cached != host_.accounts.idle().contains(page)) return false;
    if (snapshot != nullptr && !host_.contains(snapshot->pages.front())) return false;
    if (tree_.contains(page)) {
      own(page);
    } else if (snapshot != nullptr) {
      std::for_each(snapshot->pages.begin(), snapshot->pages.end(), own);
    }
  }
  return count == std::count(owned.begin(), owned.end(), true) &&
         count + swapped_pages_ == host_.size() - host_.available() && host_.audit(owned) &&
         audit_idle(host_.accounts);
}

}  // namespace ternd
