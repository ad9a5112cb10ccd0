#pragma once

#include <vector>

#include "kernels/types.h"

namespace ternd {

inline constexpr PageId kNoPage = -1;

// A value for each page of a pool. It never reallocates, and touches memory only up to the highest
// page that was written.
template <typename Value>
class PageMap {
 public:
  explicit PageMap(int pages) { values_.reserve(pages); }

  Value& operator[](PageId page) {
    if (page >= extent()) values_.resize(page + 1);
    return values_[page];
  }

  const Value& get(PageId page) const { return page < extent() ? values_[page] : default_; }

  // Pages from this one on have the default value.
  PageId extent() const { return static_cast<PageId>(values_.size()); }

 private:
  std::vector<Value> values_;
  Value default_{};
};

}  // namespace ternd
