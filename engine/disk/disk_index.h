#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/disk/disk_folder.h"

namespace ternd {

struct StoredPage {
  DiskKey key{};
  const Shelf* shelf = nullptr;
  DiskTime used_at;
};

// Knows which pages are on which shelves, and chooses the page to evict. It touches no file. As in
// the pool, shares go by weight among the accounts that hold anything, and an account is a cache
// group's or else a tenant's. An account's share spans all models.
class DiskIndex {
 public:
  // Also replaces the label of a shelf that it has. The result lasts until `remove_shelf`.
  const Shelf& add_shelf(const Shelf& shelf);
  const Shelf* find_shelf(const std::filesystem::path& folder) const;
  void remove_shelf(const Shelf& shelf);  // it must be empty
  std::vector<const Shelf*> shelves() const;

  // Also changes the time of a page that it has.
  void put(const StoredPage& page);
  void erase(const DiskKey& key);
  std::optional<StoredPage> find(const DiskKey& key) const;

  int64_t pages_on(const Shelf& shelf) const;
  std::optional<StoredPage> oldest_on(const Shelf& shelf) const;
  int64_t bytes() const { return bytes_; }

  // Gives the oldest page of the account that holds the most for its weight, with `coming` counted
  // as held. Gives nothing if there is none, or if `coming` would itself be that page.
  std::optional<StoredPage> choose_eviction(const std::optional<StoredPage>& coming) const;

 private:
  struct FilledShelf : Shelf {
    std::set<std::pair<DiskTime, DiskKey>> by_age;
  };

  struct Place {
    FilledShelf* shelf = nullptr;
    DiskTime used_at;
  };

  std::map<std::filesystem::path, FilledShelf> shelves_;
  std::map<DiskKey, Place> pages_;  // a tree, so that no insertion takes long
  // By account and tenant. A member whose pages have gone still adds to its group's share.
  std::map<std::string, std::map<std::string, double>> weights_;
  int64_t bytes_ = kDiskFolderBytes;
};

}  // namespace ternd
