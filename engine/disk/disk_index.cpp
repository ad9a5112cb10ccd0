#include "engine/disk/disk_index.h"

#include <algorithm>

#include "kernels/check.h"

namespace ternd {
namespace {

struct DiskAccount {
  int64_t bytes = 0;
  double weight = 0;
  std::optional<StoredPage> oldest;

  void consider(const StoredPage& page) {
    if (!oldest || page.used_at < oldest->used_at) oldest = page;
  }
};

// A group and a tenant may have the same name.
std::string account_name(const ShelfLabel& label) {
  return label.cache_group.empty() ? "tenant " + label.tenant : "group " + label.cache_group;
}

}  // namespace

const Shelf& DiskIndex::add_shelf(const Shelf& shelf) {
  const auto [entry, is_new] = shelves_.try_emplace(shelf.folder);
  FilledShelf& filled = entry->second;
  if (!is_new) bytes_ -= filled.bytes(pages_on(filled));
  filled.folder = shelf.folder;
  filled.label = shelf.label;
  bytes_ += filled.bytes(pages_on(filled));
  weights_[account_name(shelf.label)][shelf.label.tenant] = shelf.label.weight;
  return filled;
}

const Shelf* DiskIndex::find_shelf(const std::filesystem::path& folder) const {
  const auto found = shelves_.find(folder);
  return found == shelves_.end() ? nullptr : &found->second;
}

void DiskIndex::remove_shelf(const Shelf& shelf) {
  TERND_CHECK(pages_on(shelf) == 0);
  bytes_ -= shelf.bytes(0);
  shelves_.erase(shelves_.find(shelf.folder));
}

std::vector<const Shelf*> DiskIndex::shelves() const {
  std::vector<const Shelf*> all;
  for (const auto& [folder, shelf] : shelves_) all.push_back(&shelf);
  return all;
}

void DiskIndex::put(const StoredPage& page) {
  erase(page.key);
  FilledShelf& shelf = shelves_.at(page.shelf->folder);
  shelf.by_age.emplace(page.used_at, page.key);
  pages_.emplace(page.key, Place{&shelf, page.used_at});
  bytes_ += shelf.bytes(1) - shelf.bytes(0);
}

void DiskIndex::erase(const DiskKey& key) {
  const auto found = pages_.find(key);
  if (found == pages_.end()) return;
  FilledShelf& shelf = *found->second.shelf;
  shelf.by_age.erase({found->second.used_at, key});
  pages_.erase(found);
  bytes_ -= shelf.bytes(1) - shelf.bytes(0);
}

std::optional<StoredPage> DiskIndex::find(const DiskKey& key) const {
  const auto found = pages_.find(key);
  if (found == pages_.end()) return std::nullopt;
  return StoredPage{key, found->second.shelf, found->second.used_at};
}

int64_t DiskIndex::pages_on(const Shelf& shelf) const {
  return std::ssize(shelves_.at(shelf.folder).by_age);
}

std::optional<StoredPage> DiskIndex::oldest_on(const Shelf& shelf) const {
  const auto& by_age = shelves_.at(shelf.folder).by_age;
  if (by_age.empty()) return std::nullopt;
  return StoredPage{by_age.begin()->second, &shelf, by_age.begin()->first};
}

std::optional<StoredPage> DiskIndex::choose_eviction(
    const std::optional<StoredPage>& coming) const {
  std::map<std::string, DiskAccount> accounts;
  for (const auto& [folder, shelf] : shelves_) {
    const bool is_taker = coming && coming->shelf == &shelf;
    if (shelf.by_age.empty() && !is_taker) continue;
    DiskAccount& account = accounts[account_name(shelf.label)];
    account.bytes += shelf.bytes(std::ssize(shelf.by_age) + (is_taker ? 1 : 0));
    if (is_taker) account.consider(*coming);
    if (const std::optional<StoredPage> oldest = oldest_on(shelf)) account.consider(*oldest);
  }
  for (auto& [name, account] : accounts) {
    for (const auto& [tenant, weight] : weights_.at(name)) account.weight += weight;
  }
  const auto fullest = std::ranges::max_element(accounts, {}, [](const auto& each) {
    return static_cast<double>(each.second.bytes) / each.second.weight;
  });
  if (fullest == accounts.end()) return std::nullopt;
  const StoredPage& oldest = *fullest->second.oldest;
  return coming && oldest.key == coming->key ? std::nullopt : std::optional(oldest);
}

}  // namespace ternd
