#include "engine/disk/disk_folder.h"

#include <xxhash.h>

#include <algorithm>
#include <boost/json/object.hpp>
#include <fstream>

#include "engine/base/descriptor.h"
#include "engine/base/file_time.h"
#include "engine/base/json.h"
#include "engine/base/private_files.h"
#include "kernels/types.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLabelName = "label.json";
constexpr std::string_view kUnfinishedName = "unfinished";
constexpr std::string_view kRemovedSuffix = ".removed";
constexpr size_t kShelfNameDigits = 32;
constexpr size_t kLargestLabelBytes = 4096;
constexpr int64_t kLargestPageBytes = int64_t{1} << 32;

constexpr int64_t kDiskBlockBytes = 4096;
constexpr int64_t kFolderEntryBytes = 256;  // with a folder's blocks only a third full

struct PageHeader {
  DiskKey key{};
  uint64_t checksum = 0;
};

uint64_t checksum_of(std::span<const std::byte> page) {
  return XXH3_64bits(page.data(), page.size());
}

bool is_shelf_name(std::string_view name) {
  if (name.ends_with(kRemovedSuffix)) name.remove_suffix(kRemovedSuffix.size());
  return name.size() == kShelfNameDigits &&
         name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

ShelfLabel read_label(const fs::path& path) try {
  if (fs::file_size(path) > kLargestLabelBytes) return {};
  std::ifstream file(path, std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const boost::json::value json = try_parse_json(text, 1).value();
  const auto field = [&](std::string_view key) { return std::string(json.at(key).as_string()); };
  const ShelfLabel label{.tenant = field("tenant"),
                         .cache_group = field("cache_group"),
                         .weight = json.at("weight").to_number<double>(),
                         .model = field("model"),
                         .page_bytes = json.at("page_bytes").to_number<int64_t>()};
  const bool is_sound = label.weight >= kMinTenantWeight && label.weight <= kMaxTenantWeight &&
                        label.page_bytes > 0 && label.page_bytes <= kLargestPageBytes;
  return is_sound ? label : ShelfLabel{};
} catch (const std::exception&) {
  return {};
}

}  // namespace

int64_t Shelf::bytes(int64_t pages) const {
  constexpr int64_t kEmptyBytes = 4 * kDiskBlockBytes;  // the folder, and a label being replaced
  const int64_t file_bytes =
      round_up<int64_t>(label.page_bytes + int64_t{sizeof(PageHeader)}, kDiskBlockBytes);
  return kEmptyBytes + pages * (file_bytes + kFolderEntryBytes);
}

fs::path disk_tier_folder(const fs::path& cache_folder) { return cache_folder / "pages"; }

fs::path shelf_folder(const fs::path& root, const Owner& owner, const Sha256& binding) {
  const std::string text = to_hex(binding) + to_hex(sha256_of(owner.tenant)) + owner.cache_group;
  return root / to_hex(sha256_of(text)).substr(0, kShelfNameDigits);
}

std::vector<Shelf> list_shelves(const fs::path& root) {
  std::vector<Shelf> shelves;
  for (const fs::directory_entry& entry : fs::directory_iterator(root)) {
    const std::string name = entry.path().filename().string();
    std::error_code gone;
    if (!is_shelf_name(name) || entry.is_symlink(gone) || !entry.is_directory(gone)) continue;
    shelves.push_back({.folder = entry.path()});
    if (!name.ends_with(kRemovedSuffix))
      shelves.back().label = read_label(entry.path() / kLabelName);
  }
  // What is half removed comes first, so that its name is free for the next.
  std::ranges::sort(shelves, std::greater(), &Shelf::folder);
  return shelves;
}

void make_shelf(const Shelf& shelf) {
  const ShelfLabel& label = shelf.label;
  const std::string text = json_text(boost::json::object{{"tenant", label.tenant},
                                                         {"cache_group", label.cache_group},
                                                         {"weight", label.weight},
                                                         {"model", label.model},
                                                         {"page_bytes", label.page_bytes}});
  create_owner_only_folder(shelf.folder);
  write_owner_only_file(shelf.folder / kUnfinishedName, {std::as_bytes(std::span(text))});
  fs::rename(shelf.folder / kUnfinishedName, shelf.folder / kLabelName);
}

bool shelf_exists(const Shelf& shelf) {
  std::error_code ignored;
  return fs::exists(shelf.folder / kLabelName, ignored);
}

void remove_shelf(const Shelf& shelf) {
  const fs::path removed = fs::path(shelf.folder).replace_extension(kRemovedSuffix);
  std::error_code error;
  fs::rename(shelf.folder, removed, error);
  const fs::path& folder = error ? shelf.folder : removed;
  // A server may be removing files from it too, or finishing one.
  constexpr int kAttempts = 100;
  for (int attempt = 1; attempt < kAttempts; ++attempt) {
    fs::remove_all(folder, error);
    if (!error) break;
  }
  fs::remove_all(folder);
}

void visit_shelf(const Shelf& shelf,
                 const std::function<bool(const fs::path&, const std::optional<DiskKey>&)>& visit) {
  std::error_code error;
  const fs::directory_iterator files(shelf.folder, error);
  if (error == std::errc::no_such_file_or_directory) return;  // it has just been cleared
  if (error) throw fs::filesystem_error("cannot list a shelf", shelf.folder, error);
  for (const fs::directory_entry& entry : files) {
    const std::string name = entry.path().filename().string();
    if (name != kLabelName && !visit(entry.path(), sha256_from_hex(name))) return;
  }
}

void write_page(const Shelf& shelf, const DiskKey& key, std::span<const std::byte> page,
                DiskTime used_at) {
  const PageHeader header{key, checksum_of(page)};
  const fs::path unfinished = shelf.folder / kUnfinishedName;
  write_owner_only_file(unfinished, {std::as_bytes(std::span(&header, 1)), page});
  if (!set_write_time(unfinished, used_at)) fail_system_call("set the time of", unfinished);
  fs::rename(unfinished, shelf.file_of(key));
}

bool read_page(const fs::path& file, const DiskKey& key, std::span<std::byte> page) {
  PageHeader header;
  return read_exact_file(file, {std::as_writable_bytes(std::span(&header, 1)), page}) &&
         header.key == key && header.checksum == checksum_of(page);
}

std::string describe_failure(const std::exception& error) {
  const auto* of_file = dynamic_cast<const fs::filesystem_error*>(&error);
  if (of_file == nullptr) return error.what();
  return "cannot use " + of_file->path1().string() + ": " + of_file->code().message();
}

}  // namespace ternd
