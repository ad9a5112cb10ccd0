#include "engine/cache/page_pool.h"

#include "kernels/check.h"

namespace ternd {

PagePool::PagePool(int pages) : size_(pages) {
  references_.reserve(pages);
  free_.reserve(pages);
}

PageId PagePool::allocate() {
  TERND_CHECK(available() > 0);
  if (free_.empty()) {
    references_.push_back(1);
    return touched() - 1;
  }
  const PageId page = free_.back();
  free_.pop_back();
  references_[page] = 1;
  return page;
}

void PagePool::retain(PageId page) {
  TERND_CHECK(references_[page] > 0);
  ++references_[page];
}

void PagePool::release(PageId page) {
  TERND_CHECK(references_[page] > 0);
  if (--references_[page] == 0) free_.push_back(page);
}

bool PagePool::audit() const {
  std::vector<int> times_free(touched());
  for (const PageId page : free_) ++times_free[page];
  for (PageId page = 0; page < touched(); ++page) {
    if (times_free[page] != (references_[page] == 0 ? 1 : 0)) return false;
  }
  return touched() <= size_;
}

}  // namespace ternd
