#include "engine/cache/host_pool.h"

namespace ternd {
namespace {

constexpr double kPinnedShare = 0.5;

}  // namespace

HostPool::HostPool(const RunnerLimits& limits)
    : first_(limits.pages),
      pool_(limits.host_pages),
      accounts_(limits.host_pages),
      mirrored_(limits.pages),
      mirrors_(limits.pages) {
  mirrored_.add_line();
}

PageId HostPool::allocate(AccountId account) {
  if (pool_.available() == 0) return claim_mirror(mirrored_.oldest(kMirrorLine), account);
  const PageId index = pool_.allocate();
  accounts_.add(index, account);
  return first_ + index;
}

void HostPool::release(PageId page) {
  accounts_.remove(page - first_);
  pool_.release(page - first_);
}

void HostPool::keep_as_mirror(PageId page, PageId original) {
  accounts_.remove(page - first_);
  mirrors_[original] = page;
  mirrored_.push(kMirrorLine, original);
  ++mirror_count_;
}

PageId HostPool::claim_mirror(PageId original, AccountId account) {
  if (!mirrored_.contains(original)) return kNoPage;
  mirrored_.remove(original);
  --mirror_count_;
  accounts_.add(mirrors_[original] - first_, account);
  return mirrors_[original];
}

PageId HostPool::choose_eviction(AccountId taker) const {
  PageId index = accounts_.choose_eviction(taker);
  if (index != kNoPage && !accounts_.is_over_share(accounts_.account_of(index), taker)) {
    index = accounts_.idle().oldest(taker);
  }
  return index == kNoPage ? kNoPage : first_ + index;
}

bool HostPool::may_pin(AccountId account, int pages) const {
  return accounts_.pages_in_use(account) + pages <= kPinnedShare * accounts_.share(account);
}

bool HostPool::audit(const std::vector<bool>& owned) const {
  std::vector<bool> taken = owned;
  int mirrors = 0;
  for (PageId page = mirrored_.oldest(kMirrorLine); page != kNoPage; page = mirrored_.after(page)) {
    const PageId index = mirrors_.get(page) - first_;
    if (taken[index] || pool_.references(index) != 1) return false;
    taken[index] = true;
    ++mirrors;
  }
  for (PageId index = 0; index < size(); ++index) {
    if (taken[index] && (index >= pool_.touched() || pool_.references(index) != 1)) return false;
  }
  return mirrors == mirror_count_ && pool_.audit() && mirrored_.audit() &&
         accounts_.audit(pool_, mirrors);
}

}  // namespace ternd
