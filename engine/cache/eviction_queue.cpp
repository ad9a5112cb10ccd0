#include "engine/cache/eviction_queue.h"

#include <utility>

#include "kernels/check.h"

namespace ternd {

void EvictionQueue::push(int line, PageId page) {
  TERND_CHECK(!contains(page));
  Ends& ends = lines_[line];
  links_[page] = {.line = line, .older = ends.newest};
  (ends.newest == kNoPage ? ends.oldest : links_[ends.newest].newer) = page;
  ends.newest = page;
}

void EvictionQueue::remove(PageId page) {
  TERND_CHECK(contains(page));
  const auto [line, older, newer] = std::exchange(links_[page], {});
  (older == kNoPage ? lines_[line].oldest : links_[older].newer) = newer;
  (newer == kNoPage ? lines_[line].newest : links_[newer].older) = older;
}

bool EvictionQueue::audit() const {
  for (int line = 0; line < std::ssize(lines_); ++line) {
    PageId previous = kNoPage;
    for (PageId page = oldest(line); page != kNoPage; page = after(page)) {
      if (links_.get(page).line != line || links_.get(page).older != previous) return false;
      previous = page;
    }
    if (previous != lines_[line].newest) return false;
  }
  return true;
}

}  // namespace ternd
