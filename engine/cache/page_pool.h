#pragma once

#include <vector>

#include "engine/cache/page_map.h"

namespace ternd {

// Counts references to pages. A page costs memory only once it is written, so the pool hands out
// the page freed last, and a new one (the lowest) only when it has no other.
class PagePool {
 public:
  explicit PagePool(int pages);

  int size() const { return size_; }
  int available() const { return size_ - touched() + static_cast<int>(free_.size()); }

  // Pages from this one on have never been handed out.
  int touched() const { return static_cast<int>(references_.size()); }

  int references(PageId page) const { return references_[page]; }

  // Returns a page with one reference. A page must be available.
  PageId allocate();
  void retain(PageId page);
  void release(PageId page);

  bool audit() const;

 private:
  int size_;
  std::vector<int> references_;
  std::vector<PageId> free_;
};

}  // namespace ternd
