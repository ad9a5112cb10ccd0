#include "engine/cache/page_accounts.h"

#include <algorithm>
#include <utility>

#include "engine/interface/scheduling_constants.h"

namespace ternd {

PageAccounts::PageAccounts(PageId first, int pages)
    : first_(first), pool_pages_(pages), account_by_page_(first + pages), idle_(first + pages) {
  assign_account({});
}

AccountId PageAccounts::assign_account(const Owner& owner) {
  const auto [entry, is_new] = owner.cache_group.empty()
                                   ? private_accounts_.try_emplace(owner.tenant, accounts())
                                   : group_accounts_.try_emplace(owner.cache_group, accounts());
  if (is_new) {
    accounts_.emplace_back();
    idle_.add_list();
  }
  Member& member = members_[owner.tenant];
  if (member.account != entry->second || member.weight != owner.weight) {
    member = {entry->second, owner.weight};
    for (Account& account : accounts_) account.weight = 0;
    for (const auto& [name, each] : members_) accounts_[each.account].weight += each.weight;
  }
  return member.account;
}

void PageAccounts::close_lease(AccountId account) {
  --accounts_[account].leases;
  accounts_[account].last_used = now_;
}

void PageAccounts::add(PageId page, AccountId account) {
  account_by_page_[page] = account;
  ++accounts_[account].pages;
}

void PageAccounts::remove(PageId page) {
  --accounts_[std::exchange(account_by_page_[page], kNoAccount)].pages;
}

void PageAccounts::push_idle(PageId page, int count) {
  idle_.push(account_of(page), page);
  accounts_[account_of(page)].idle_pages += count;
  idle_pages_ += count;
}

void PageAccounts::remove_idle(PageId page, int count) {
  idle_.remove(page);
  accounts_[account_of(page)].idle_pages -= count;
  idle_pages_ -= count;
}

int PageAccounts::reserved_from(AccountId taker) const {
  const double rate = pages_per_weight(taker);
  int reserved = 0;
  for (AccountId holder = 0; holder < accounts(); ++holder) {
    if (holder != taker) reserved += reserved_pages(accounts_[holder], rate);
  }
  return reserved;
}

bool PageAccounts::is_over_share(AccountId holder, AccountId taker) const {
  return accounts_[holder].pages > accounts_[holder].weight * pages_per_weight(taker);
}

PageId PageAccounts::choose_eviction(AccountId taker) const {
  const double rate = pages_per_weight(taker);
  PageId chosen = kNoPage;
  std::pair<bool, double> lowest_rank;
  for (AccountId holder = 0; holder < accounts(); ++holder) {
    const Account& account = accounts_[holder];
    if (account.idle_pages == 0) continue;
    const bool reserved = holder != taker && reserved_pages(account, rate) == account.idle_pages;
    const std::pair rank(reserved, account.weight / account.pages);
    if (chosen != kNoPage && lowest_rank <= rank) continue;
    chosen = idle_.oldest(holder);
    lowest_rank = rank;
  }
  return chosen;
}

bool PageAccounts::audit(const PagePool& pool, int unowned) const {
  std::vector<int> pages(accounts());
  for (PageId page = 0; page < pool.touched(); ++page) {
    if (pool.references(page) == 0) continue;
    const AccountId account = account_of(first_ + page);
    if (account == kNoAccount) {
      --unowned;
    } else {
      ++pages[account];
    }
  }
  int idle_pages = 0;
  for (AccountId account = 0; account < accounts(); ++account) {
    if (accounts_[account].pages != pages[account]) return false;
    idle_pages += accounts_[account].idle_pages;
  }
  return unowned == 0 && idle_pages == idle_pages_;
}

// An account whose tenants have all moved to other accounts has no weight, and so no share.
double PageAccounts::pages_per_weight(AccountId taker) const {
  double weight = 0;
  for (AccountId holder = 0; holder < accounts(); ++holder) {
    if (holder == taker || accounts_[holder].pages > 0) weight += accounts_[holder].weight;
  }
  return weight > 0 ? pool_pages_ / weight : 0;
}

int PageAccounts::reserved_pages(const Account& account, double pages_per_weight) const {
  if (account.leases == 0 && now_ - account.last_used > kReservedSeconds) return 0;
  const auto share = static_cast<int>(account.weight * pages_per_weight);
  const int in_use = account.pages - account.idle_pages;
  return std::clamp(share - in_use, 0, account.idle_pages);
}

}  // namespace ternd
