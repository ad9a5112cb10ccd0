#pragma once

#include "engine/cache/page_map.h"
#include "engine/cache/page_pool.h"

namespace ternd {

// Pages in the order in which they fell idle. Every operation but the audit takes constant time.
class EvictionQueue {
 public:
  explicit EvictionQueue(int pages) : links_(pages) {}

  bool contains(PageId page) const { return page == oldest_ || links_.get(page).older != kNoPage; }

  // Both give kNoPage past the end.
  PageId oldest() const { return oldest_; }
  PageId after(PageId page) const { return links_.get(page).newer; }

  void push(PageId page);
  void remove(PageId page);

  bool audit() const;

 private:
  struct Links {
    PageId older = kNoPage;
    PageId newer = kNoPage;
  };

  PageMap<Links> links_;
  PageId oldest_ = kNoPage;
  PageId newest_ = kNoPage;
};

}  // namespace ternd
