#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/cache/eviction_queue.h"
#include "engine/cache/page_pool.h"
#include "engine/interface/request.h"

namespace ternd {

using AccountId = int;

// Records which account holds each page of a pool, and chooses the page to evict. An account is a
// tenant's or a cache group's, and its share of the pool goes by weight among the accounts that
// hold any page. An idle page is cached but not in use. For kReservedSeconds after an account's
// last lease, its idle pages within its share are reserved: no other account may take them.
class PageAccounts {
 public:
  // The pool's pages have ids from `first` on. Account 0 is that of a default Owner.
  PageAccounts(PageId first, int pages);

  // Records the tenant's present weight and group. Equal calls give equal ids in every instance.
  AccountId assign_account(const Owner& owner);

  void set_time(double now) { now_ = now; }

  void open_lease(AccountId account) { ++accounts_[account].leases; }
  void close_lease(AccountId account);
  int leases(AccountId account) const { return accounts_[account].leases; }

  void add(PageId page, AccountId account);
  void remove(PageId page);
  AccountId account_of(PageId page) const { return account_by_page_.get(page); }

  // `page` represents `count` pages of one account that are evicted together, such as a snapshot.
  void push_idle(PageId page, int count);
  void remove_idle(PageId page, int count);
  const EvictionQueue& idle() const { return idle_; }
  int idle_pages() const { return idle_pages_; }

  // Counts the idle pages that are reserved for accounts other than `taker`.
  int reserved_from(AccountId taker) const;
  bool is_over_share(AccountId holder, AccountId taker) const;
  double share(AccountId account) const {
    return accounts_[account].weight * pages_per_weight(account);
  }

  // Returns the oldest idle page of the account that holds the most for its weight. It returns a
  // reserved page only if there is no other, and kNoPage if no page is idle.
  PageId choose_eviction(AccountId taker) const;

  // Returns the part of an account's pages that falls to a member tenant with this weight.
  int pages_of(AccountId account, double weight) const {
    return static_cast<int>(accounts_[account].pages * (weight / accounts_[account].weight));
  }

  int accounts() const { return static_cast<int>(accounts_.size()); }
  int idle_pages(AccountId account) const { return accounts_[account].idle_pages; }
  int pages_in_use(AccountId account) const {
    return accounts_[account].pages - idle_pages(account);
  }

  // Exactly `unowned` of the pool's allocated pages may belong to no account.
  bool audit(const PagePool& pool, int unowned = 0) const;

 private:
  static constexpr AccountId kNoAccount = -1;

  struct Account {
    double weight = 0;  // the sum of its tenants' weights
    int pages = 0;
    int idle_pages = 0;
    int leases = 0;
    double last_used = 0;
  };

  struct Member {
    AccountId account = 0;
    double weight = 0;
  };

  double pages_per_weight(AccountId taker) const;
  int reserved_pages(const Account& account, double pages_per_weight) const;

  PageId first_;
  int pool_pages_;
  double now_ = 0;
  std::vector<Account> accounts_;
  std::map<std::string, AccountId> private_accounts_;  // by tenant
  std::map<std::string, AccountId> group_accounts_;
  std::map<std::string, Member> members_;  // by tenant
  PageMap<AccountId> account_by_page_;
  EvictionQueue idle_;  // a list for each account
  int idle_pages_ = 0;
};

}  // namespace ternd
