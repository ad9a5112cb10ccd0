#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/cache/page_map.h"
#include "engine/cache/prefix_tree.h"

namespace ternd {

// Remembers prefixes that were evicted, as hashes in a table of fixed size, so that a miss can be
// attributed to its cause. Only statistics depend on it.
class EvictionHistory {
 public:
  using Hash = uint64_t;

  explicit EvictionHistory(int pages);

  // A prefix's hash is that of its scope, extended by each of its pages.
  static Hash start(const std::string& scope);
  static Hash extend(Hash prefix, const PageKey& key);

  void note_published(const std::string& scope, PageId parent, const PageKey& key, PageId page);
  void note_moved(PageId from, PageId to) { prefixes_[to] = prefixes_.get(from); }
  void note_evicted(PageId page);

  bool remembers(Hash prefix) const { return evicted_[prefix % evicted_.size()] == prefix; }

 private:
  PageMap<Hash> prefixes_;  // for each page of the tree, the hash of the prefix ending there
  std::vector<Hash> evicted_;
};

}  // namespace ternd
