#include "engine/disk/disk_keeper.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "engine/base/file_lock.h"
#include "engine/base/file_time.h"
#include "engine/base/private_files.h"
#include "engine/base/values.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLockName = "lock";
constexpr int kLockMode = 0600;

// How much earlier than its parent a page counts as used.
constexpr std::chrono::microseconds kLinkTime{1};

// The ledger and downloads may share the disk, so a part of it is left free.
constexpr int64_t kMostReservedBytes = int64_t{1} << 30;
constexpr int64_t kReservedPart = 50;

// A disk with less room than this for the tier counts as full.
constexpr int64_t kLeastUsefulBytes = int64_t{64} << 20;

}  // namespace

DiskKeeper::DiskKeeper(fs::path folder, const DiskLimits& limits)
    : folder_(std::move(folder)), limits_(limits), limit_bytes_(limits.bytes) {}

bool DiskKeeper::contains(const DiskKey& key) const {
  const std::lock_guard lock(mutex_);
  return index_.find(key) && !unreadable_.contains(key);
}

bool DiskKeeper::read(const DiskKey& key, std::span<std::byte> page, DiskTime now) {
  fs::path file;
  locked([&] {
    if (const auto stored = index_.find(key)) file = stored->shelf->file_of(key);
  });
  if (file.empty()) return false;
  const std::optional<DiskTime> used_at = write_time_of(file);
  const bool is_current = used_at && !has_expired(*used_at, now);
  const bool is_good = is_current && read_page(file, key, page);
  std::error_code absent;
  const bool is_damaged = is_current && !is_good && fs::exists(file, absent);
  locked([&] {
    counters_.read_pages += is_good ? 1 : 0;
    counters_.damaged_pages += is_damaged ? 1 : 0;
    if (!is_good) unreadable_.insert(key);
  });
  return is_good;
}

DiskStats DiskKeeper::stats() const {
  const std::lock_guard lock(mutex_);
  DiskStats stats{.limit_bytes = limit_bytes_, .counters = counters_};
  for (const Shelf* shelf : index_.shelves()) {
    stats.tenant_bytes[shelf->label.tenant] += shelf->bytes(index_.pages_on(*shelf));
  }
  return stats;
}

bool DiskKeeper::open(DiskTime now, const std::stop_token& stop,
                      const std::function<void()>& on_listed) {
  if (folder_.has_parent_path()) fs::create_directories(folder_.parent_path());
  create_owner_only_folder(folder_);
  lock_ = open_or_create(folder_ / kLockName, kLockMode);
  if (!try_lock_file(lock_, folder_ / kLockName)) {
    fail("another server is using {}; give each its own cache folder", folder_.string());
  }
  const std::vector<DiskKey> keys = list_pages(now, stop);
  if (stop.stop_requested()) return false;
  fit_limit_to_disk();
  on_listed();
  for (const DiskKey& key : keys) {
    if (stop.stop_requested()) return false;
    StoredPage page = *index_.find(key);
    const std::optional<DiskTime> used_at = write_time_of(page.shelf->file_of(key));
    // A page from the future would never expire.
    page.used_at = std::min(used_at.value_or(now), now);
    locked([&] { used_at ? index_.put(page) : index_.erase(key); });
  }
  tidy(now);
  return true;
}

std::vector<DiskKey> DiskKeeper::list_pages(DiskTime now, const std::stop_token& stop) {
  std::vector<DiskKey> keys;
  for (const Shelf& found : list_shelves(folder_)) {
    if (found.label.page_bytes == 0) {
      remove_shelf(found);
      continue;
    }
    const Shelf* shelf = nullptr;
    locked([&] { shelf = &index_.add_shelf(found); });
    visit_shelf(found, [&](const fs::path& file, const std::optional<DiskKey>& key) {
      if (key && !index_.find(*key)) {
        locked([&] { index_.put({*key, shelf, now}); });
        keys.push_back(*key);
      } else {
        fs::remove_all(file);
      }
      return !stop.stop_requested();
    });
  }
  return keys;
}

void DiskKeeper::close() {
  DiskIndex dropped;  // a large one takes a while to free
  locked([&] {
    std::swap(index_, dropped);
    unreadable_.clear();
  });
  lock_ = Descriptor();
}

bool DiskKeeper::write(const PageToWrite& page, DiskTime now) {
  remove_unreadable();
  if (const Shelf* old = index_.find_shelf(page.shelf.folder); old && !shelf_exists(*old)) {
    discard(*old);
  }
  if (index_.find(page.key)) return true;
  const std::optional<StoredPage> parent = page.parent ? index_.find(*page.parent) : std::nullopt;
  if (page.parent && !parent) return false;
  check_lock();

  const Shelf* shelf = index_.find_shelf(page.shelf.folder);
  const bool is_labelled = shelf != nullptr && shelf->label == page.shelf.label;
  locked([&] { shelf = &index_.add_shelf(page.shelf); });
  return write_on(*shelf, page, parent ? parent->used_at - kLinkTime : next_time(now, 1),
                  is_labelled);
}

bool DiskKeeper::write_on(const Shelf& shelf, const PageToWrite& page, DiskTime used_at,
                          bool is_labelled) {
  const StoredPage coming{page.key, &shelf, used_at};
  if (!make_room(coming)) {
    if (!shelf_exists(shelf)) discard(shelf);
    return false;
  }
  if (!is_labelled) make_shelf(shelf);
  try {
    write_page(shelf, page.key, page.bytes, used_at);
  } catch (const std::exception&) {
    if (shelf_exists(shelf)) throw;
    discard(shelf);  // it has just been cleared
    return false;
  }
  locked([&] {
    index_.put(coming);
    ++counters_.written_pages;
  });
  return true;
}

void DiskKeeper::touch(std::span<const DiskKey> path, DiskTime now) {
  DiskTime used_at = next_time(now, std::ssize(path));
  for (const DiskKey& key : path) {
    if (std::optional<StoredPage> page = index_.find(key)) {
      page->used_at = used_at;
      locked([&] { index_.put(*page); });
      const fs::path file = page->shelf->file_of(key);
      if (!set_write_time(file, used_at) && errno == ENOENT) locked([&] { index_.erase(key); });
    }
    used_at -= kLinkTime;
  }
}

void DiskKeeper::tidy(DiskTime now) {
  check_lock();
  remove_unreadable();
  for (const Shelf* shelf : index_.shelves()) {
    for (auto page = index_.oldest_on(*shelf); page && has_expired(page->used_at, now);
         page = index_.oldest_on(*shelf)) {
      remove(*page, &DiskCounters::expired_pages);
    }
    if (index_.pages_on(*shelf) == 0 || !shelf_exists(*shelf)) discard(*shelf);
  }
  fit_limit_to_disk();
  make_room(std::nullopt);
}

void DiskKeeper::check_lock() const {
  if (!is_file_at(lock_, folder_ / kLockName)) fail("{} has gone", folder_.string());
}

void DiskKeeper::fit_limit_to_disk() {
  const fs::space_info space = fs::space(folder_);
  // Some file systems do not say how large they are.
  if (space.capacity == 0 || space.capacity > uint64_t{INT64_MAX} / 2) return;
  const int64_t reserved =
      std::min(kMostReservedBytes, static_cast<int64_t>(space.capacity) / kReservedPart);
  const int64_t room = index_.bytes() + static_cast<int64_t>(space.available) - reserved;
  if (room < std::min(limits_.bytes, kLeastUsefulBytes)) {
    fail("the disk of {} is full: it has {} free", folder_.string(),
         format_size(static_cast<int64_t>(space.available)));
  }
  locked([&] { limit_bytes_ = std::min(limits_.bytes, room); });
}

bool DiskKeeper::has_expired(DiskTime used_at, DiskTime now) const {
  const std::chrono::duration<double> max_age(limits_.max_age_seconds);
  return used_at < now - std::chrono::duration_cast<DiskTime::duration>(max_age);
}

// Gives a time for the first page of a path, such that even its last page is newer than all others.
DiskTime DiskKeeper::next_time(DiskTime now, int64_t pages) {
  return last_time_ = std::max(now, last_time_ + pages * kLinkTime);
}

bool DiskKeeper::make_room(const std::optional<StoredPage>& coming) {
  const int64_t wanted = coming ? coming->shelf->bytes(1) - coming->shelf->bytes(0) : 0;
  while (index_.bytes() + wanted > limit_bytes_) {
    const std::optional<StoredPage> evicted = index_.choose_eviction(coming);
    if (!evicted) return false;
    remove(*evicted, &DiskCounters::evicted_pages);
  }
  return true;
}

void DiskKeeper::remove(const StoredPage& page, int64_t DiskCounters::*counter) {
  fs::remove_all(page.shelf->file_of(page.key));
  locked([&] {
    index_.erase(page.key);
    if (counter != nullptr) ++(counters_.*counter);
  });
}

void DiskKeeper::remove_unreadable() {
  std::set<DiskKey> keys;
  locked([&] { keys = unreadable_; });
  for (const DiskKey& key : keys) {
    if (const std::optional<StoredPage> page = index_.find(key)) remove(*page, nullptr);
    locked([&] { unreadable_.erase(key); });
  }
}

void DiskKeeper::discard(const Shelf& shelf) {
  remove_shelf(shelf);
  while (const std::optional<StoredPage> page = index_.oldest_on(shelf)) {
    locked([&] { index_.erase(page->key); });
  }
  locked([&] { index_.remove_shelf(shelf); });
}

}  // namespace ternd
