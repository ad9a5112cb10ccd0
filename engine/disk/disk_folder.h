#pragma once

// The disk tier's files. Its folder has a lock file, and a shelf for each tenant and model. A shelf
// is a folder with a label in JSON, and a file for each page that is named by the page's key. Such
// a file holds the key, the xxHash of the page, and the page, and was modified at its last use.
//
// Unless a function says otherwise, it throws an Error or a filesystem_error if it fails.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/interface/page_store.h"

namespace ternd {

using DiskTime = std::filesystem::file_time_type;

struct ShelfLabel {
  std::string tenant;
  std::string cache_group;
  double weight = 1;
  std::string model;
  int64_t page_bytes = 0;

  bool operator==(const ShelfLabel&) const = default;
};

struct Shelf {
  std::filesystem::path folder;
  ShelfLabel label;

  // What the shelf takes of the disk with so many pages, in whole blocks and with their names.
  int64_t bytes(int64_t pages) const;

  std::filesystem::path file_of(const DiskKey& key) const { return folder / to_hex(key); }
};

// What the tier's own folder takes.
inline constexpr int64_t kDiskFolderBytes = 8192;

std::filesystem::path disk_tier_folder(const std::filesystem::path& cache_folder);

// Names are only hashed, so no name can reach another path. `binding` is the model's.
std::filesystem::path shelf_folder(const std::filesystem::path& root, const Owner& owner,
                                   const Sha256& binding);

// A shelf that has no label, as when it was half made or half removed, has 0 for `page_bytes`.
std::vector<Shelf> list_shelves(const std::filesystem::path& root);

// Also replaces the label of a shelf that exists.
void make_shelf(const Shelf& shelf);

bool shelf_exists(const Shelf& shelf);  // never throws

// The shelf first loses its name, so a server that is using it cannot add to what is being removed.
void remove_shelf(const Shelf& shelf);

// Calls `visit` with each file but the label, and its key if it is a page, until that gives false.
void visit_shelf(
    const Shelf& shelf,
    const std::function<bool(const std::filesystem::path&, const std::optional<DiskKey>&)>& visit);

// The file appears whole or not at all, unless the machine loses power.
void write_page(const Shelf& shelf, const DiskKey& key, std::span<const std::byte> page,
                DiskTime used_at);

// Gives false unless the file is the whole and unchanged page of that key. Never throws.
bool read_page(const std::filesystem::path& file, const DiskKey& key, std::span<std::byte> page);

// Words the failure of one of these functions as one line for the user.
std::string describe_failure(const std::exception& error);

}  // namespace ternd
