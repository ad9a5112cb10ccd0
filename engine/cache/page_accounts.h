#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/cache/eviction_queue.h"
#include "engine/interface/request.h"

namespace ternd {

using AccountId = int;

// Who holds each page, and so whose idle pages go first. An account is a tenant's or a cache
// group's. Its share of the pool goes by weight, among the accounts that hold any page.
class PageAccounts {
 public:
  // For this long after an account's last lease, its idle pages within its share are reserved: not
  // even the running sequences of other accounts may have them.
  static constexpr double kReservedSeconds = 600;

  // Account 0 is that of a default Owner.
  explicit PageAccounts(int pages);

  // Takes note of the tenant's present weight and group.
  AccountId enroll(const Owner& owner);

  void set_time(double now) { now_ = now; }

  void open_lease(AccountId account) { ++accounts_[account].leases; }
  void close_lease(AccountId account);
  int leases(AccountId account) const { return accounts_[account].leases; }

  void add(PageId page, AccountId account);
  void remove(PageId page);
  AccountId account_of(PageId page) const { return account_by_page_.get(page); }

  // `page` stands for `count` pages of one account, which are evicted together.
  void push_idle(PageId page, int count);
  void remove_idle(PageId page, int count);
  const EvictionQueue& idle() const { return idle_; }
  int idle_pages() const { return idle_pages_; }

  // The idle pages that other accounts may keep from this one.
  int reserved_from(AccountId taker) const;
  bool is_over_share(AccountId holder, AccountId taker) const;
  double share(AccountId account) const {
    return accounts_[account].weight * pages_per_weight(account);
  }

  // The oldest idle page of the account that holds the most for its weight; a reserved one only if
  // there is no other.
  PageId choose_eviction(AccountId taker) const;

  // Of a group's pages, the part of a member with this weight.
  int pages_of(AccountId account, double weight) const {
    return static_cast<int>(accounts_[account].pages * (weight / accounts_[account].weight));
  }

  int accounts() const { return static_cast<int>(accounts_.size()); }
  int idle_pages(AccountId account) const { return accounts_[account].idle_pages; }
  int pages_in_use(AccountId account) const {
    return accounts_[account].pages - idle_pages(account);
  }

  // All but `unowned` of the pool's pages that are not free must be somebody's.
  bool audit(const PagePool& pool, int unowned = 0) const;

 private:
  static constexpr AccountId kNoAccount = -1;

  struct Account {
    double weight = 0;  // its members', summed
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

  int pool_pages_;
  double now_ = 0;
  std::vector<Account> accounts_;
  std::map<std::string, AccountId> private_accounts_;  // by tenant
  std::map<std::string, AccountId> group_accounts_;
  std::map<std::string, Member> members_;  // by tenant
  PageMap<AccountId> account_by_page_;
  EvictionQueue idle_;  // a line for each account
  int idle_pages_ = 0;
};

}  // namespace ternd
