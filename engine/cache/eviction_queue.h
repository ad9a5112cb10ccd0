#pragma once

#include <vector>

#include "engine/cache/page_map.h"
#include "engine/cache/page_pool.h"

namespace ternd {

// Lines of pages, each in the order in which they fell idle. Every operation but the audit takes
// constant time.
class EvictionQueue {
 public:
  explicit EvictionQueue(int pages) : links_(pages) {}

  // They are numbered from 0.
  void add_line() { lines_.emplace_back(); }

  bool contains(PageId page) const { return links_.get(page).line != kNoLine; }

  // Both give kNoPage past the end.
  PageId oldest(int line) const { return lines_[line].oldest; }
  PageId after(PageId page) const { return links_.get(page).newer; }

  void push(int line, PageId page);
  void remove(PageId page);

  bool audit() const;

 private:
  static constexpr int kNoLine = -1;

  struct Links {
    int line = kNoLine;
    PageId older = kNoPage;
    PageId newer = kNoPage;
  };

  struct Ends {
    PageId oldest = kNoPage;
    PageId newest = kNoPage;
  };

  PageMap<Links> links_;
  std::vector<Ends> lines_;
};

}  // namespace ternd
