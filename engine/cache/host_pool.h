#pragma once

#include <vector>

#include "engine/cache/page_accounts.h"
#include "engine/interface/runner.h"

namespace ternd {

// The pages of the RAM tier, by the runner's ids, and whose they are. A page that has been copied
// back to the device becomes that one's mirror: it is nobody's, and is reused when no page is free,
// but until then it saves copying the original out again.
class HostPool {
 public:
  explicit HostPool(const RunnerLimits& limits);

  // Gives the accounts the same numbers as any PageAccounts that has seen the same owners.
  void enroll(const Owner& owner) { accounts_.enroll(owner); }

  bool contains(PageId page) const { return page >= first_; }
  int size() const { return pool_.size(); }
  int available() const { return pool_.available() + mirror_count_; }

  PageId allocate(AccountId account);
  void release(PageId page);
  AccountId account_of(PageId page) const { return accounts_.account_of(page - first_); }

  void keep_as_mirror(PageId page, PageId original);

  // Makes the mirror of a device page the account's own. Gives kNoPage if there is none.
  PageId claim_mirror(PageId original, AccountId account);

  // `page` stands for `count` pages, which are evicted together.
  void push_idle(PageId page, int count) { accounts_.push_idle(page - first_, count); }
  void remove_idle(PageId page, int count) { accounts_.remove_idle(page - first_, count); }

  // The oldest idle page of whoever is furthest over their share, or else the taker's own oldest.
  // Gives kNoPage if there is neither.
  PageId choose_eviction(AccountId taker) const;

  // Pages that are not idle cannot be evicted, so an account may pin only a part of its share.
  bool may_pin(AccountId account, int pages) const;

  // Its pages are numbered from 0.
  const PageAccounts& holdings() const { return accounts_; }

  // `owned` says, from the first page of the tier on, which ones the cache knows of.
  bool audit(const std::vector<bool>& owned) const;

 private:
  static constexpr int kMirrorLine = 0;

  PageId first_;
  PagePool pool_;
  PageAccounts accounts_;
  EvictionQueue mirrored_;   // the device pages that have a mirror
  PageMap<PageId> mirrors_;  // by those
  int mirror_count_ = 0;
};

}  // namespace ternd
