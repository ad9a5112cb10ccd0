#include "engine/cache/eviction_queue.h"

#include <utility>

#include "kernels/check.h"

namespace ternd {

void EvictionQueue::push(PageId page) {
  TERND_CHECK(!contains(page));
  links_[page] = {.older = newest_};
  (newest_ == kNoPage ? oldest_ : links_[newest_].newer) = page;
  newest_ = page;
}

void EvictionQueue::remove(PageId page) {
  TERND_CHECK(contains(page));
  const auto [older, newer] = std::exchange(links_[page], {});
  (older == kNoPage ? oldest_ : links_[older].newer) = newer;
  (newer == kNoPage ? newest_ : links_[newer].older) = older;
}

bool EvictionQueue::audit() const {
  PageId previous = kNoPage;
  for (PageId page = oldest_; page != kNoPage; page = after(page)) {
    if (links_.get(page).older != previous) return false;
    previous = page;
  }
  return previous == newest_;
}

}  // namespace ternd
