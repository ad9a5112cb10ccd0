#include "engine/cache/host_pool.h"

#include "engine/interface/scheduling_constants.h"

namespace ternd {

HostPool::HostPool(const RunnerLimits& limits)
    : accounts(limits.pages, limits.host_pages),
      first_(limits.pages),
      pool_(limits.host_pages),
      mirrored_(limits.pages),
      mirrors_(limits.pages) {
  mirrored_.add_list();
}

PageId HostPool::allocate(AccountId account) {
  if (pool_.available() == 0) return take_mirror(mirrored_.oldest(0), account);
  const PageId page = first_ + pool_.allocate();
  accounts.add(page, account);
  return page;
}

void HostPool::release(PageId page) {
  accounts.remove(page);
  pool_.release(page - first_);
}

void HostPool::keep_as_mirror(PageId page, PageId original) {
  accounts.remove(page);
  mirrors_[original] = page;
  mirrored_.push(0, original);
  ++mirror_count_;
}

PageId HostPool::take_mirror(PageId original, AccountId account) {
  if (!mirrored_.contains(original)) return kNoPage;
  mirrored_.remove(original);
  --mirror_count_;
  accounts.add(mirrors_[original], account);
  return mirrors_[original];
}

PageId HostPool::choose_eviction(AccountId taker) const {
  const PageId page = accounts.choose_eviction(taker);
  if (page == kNoPage || accounts.is_over_share(accounts.account_of(page), taker)) return page;
  return accounts.idle().oldest(taker);
}

bool HostPool::may_swap_out(AccountId account, int pages) const {
  return accounts.pages_in_use(account) + pages <= kSwappedHostShare * accounts.share(account);
}

bool HostPool::audit(std::vector<bool> owned) const {
  for (const auto& original : mirrored_.entries(0)) {
    const PageId index = mirrors_.get(original.page) - first_;
    if (owned[index]) return false;
    owned[index] = true;
  }
  for (PageId index = 0; index < size(); ++index) {
    if (owned[index] && (index >= pool_.touched() || pool_.references(index) != 1)) return false;
  }
  return std::ssize(mirrored_.entries(0)) == mirror_count_ && pool_.audit() &&
         accounts.audit(pool_, mirror_count_);
}

}  // namespace ternd
