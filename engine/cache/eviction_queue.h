#pragma once

#include <boost/intrusive/list.hpp>
#include <vector>

#include "engine/cache/page_map.h"
#include "kernels/check.h"

namespace ternd {

// Lists of pages, numbered from 0, each from its oldest page to its newest. A page is in at most
// one list. Pages come and go in constant time, without allocating.
class EvictionQueue {
 public:
  explicit EvictionQueue(int pages) : entries_(pages) {}

  void add_list() { lists_.emplace_back(); }
  bool contains(PageId page) const { return entries_.get(page).is_linked(); }
  PageId oldest(int list) const {
    return lists_[list].empty() ? kNoPage : lists_[list].front().page;
  }
  const auto& entries(int list) const { return lists_[list]; }

  void push(int list, PageId page) {
    TERND_CHECK(!contains(page));
    entries_[page].page = page;
    lists_[list].push_back(entries_[page]);
  }

  void remove(PageId page) {
    TERND_CHECK(contains(page));
    entries_[page].unlink();
  }

 private:
  using AutoUnlink = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

  struct Entry : boost::intrusive::list_base_hook<AutoUnlink> {
    PageId page = kNoPage;
  };

  PageMap<Entry> entries_;
  std::vector<boost::intrusive::list<Entry, boost::intrusive::constant_time_size<false>>> lists_;
};

}  // namespace ternd
