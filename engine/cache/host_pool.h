#pragma once

#include <vector>

#include "engine/cache/page_accounts.h"
#include "engine/interface/runner.h"

namespace ternd {

// Allocates the pages of the RAM tier, under the runner's ids. A page that has been copied back to
// the device stays as that device page's mirror. A mirror belongs to no account and is reused when
// no page is free, but until then it saves copying the device page out again.
class HostPool {
 public:
  explicit HostPool(const RunnerLimits& limits);

  bool contains(PageId page) const { return page >= first_; }
  int size() const { return pool_.size(); }
  int available() const { return pool_.available() + mirror_count_; }

  PageId allocate(AccountId account);
  void release(PageId page);
  void keep_as_mirror(PageId page, PageId original);

  // Gives the mirror of a device page to the account, and returns it, or kNoPage if there is none.
  PageId take_mirror(PageId original, AccountId account);

  // Returns the oldest idle page of the account that is furthest over its share, or else the
  // taker's own oldest, or else kNoPage.
  PageId choose_eviction(AccountId taker) const;

  // Swapped-out pages cannot be evicted, so they may fill only a part of an account's share.
  bool may_swap_out(AccountId account, int pages) const;

  // `owned` marks the pages that the cache knows of, starting with the tier's first page.
  bool audit(std::vector<bool> owned) const;

  PageAccounts accounts;

 private:
  PageId first_;
  PagePool pool_;            // numbers the pages from 0
  EvictionQueue mirrored_;   // its one list has the device pages that have a mirror
  PageMap<PageId> mirrors_;  // by device page
  int mirror_count_ = 0;
};

}  // namespace ternd
