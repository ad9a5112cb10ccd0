#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <stop_token>
#include <vector>

#include "engine/base/descriptor.h"
#include "engine/disk/disk_index.h"
#include "engine/disk/disk_limits.h"
#include "engine/disk/disk_stats.h"

namespace ternd {

struct PageToWrite {
  DiskKey key{};
  std::optional<DiskKey> parent;
  Shelf shelf;
  std::span<const std::byte> bytes;
};

// Keeps the disk tier's folder and its index in step, and within their limits. It has no thread and
// no clock of its own.
//
// A page was always used a little later than its descendants, so the oldest page of an account is
// never one that another needs.
class DiskKeeper {
 public:
  DiskKeeper(std::filesystem::path folder, const DiskLimits& limits);

  // These three are for any thread. Only `read` waits for the disk.
  bool contains(const DiskKey& key) const;
  bool read(const DiskKey& key, std::span<std::byte> page, DiskTime now);
  DiskStats stats() const;

  // The rest are for one thread. They throw if the disk fails, and `close` must then follow.

  // Locks the folder and lists its pages, which is enough for reading them. Their times are far
  // slower to find, so `on_listed` is called before that. Gives false if it was stopped.
  bool open(DiskTime now, const std::stop_token& stop, const std::function<void()>& on_listed);
  void close();

  // Gives whether the page is now stored.
  bool write(const PageToWrite& page, DiskTime now);
  void touch(std::span<const DiskKey> path, DiskTime now);

  // Removes what has expired or no longer fits, and forgets what `ternd cache` has cleared.
  void tidy(DiskTime now);

 private:
  std::vector<DiskKey> list_pages(DiskTime now, const std::stop_token& stop);
  void check_lock() const;
  void fit_limit_to_disk();
  bool has_expired(DiskTime used_at, DiskTime now) const;
  DiskTime next_time(DiskTime now, int64_t pages);
  bool make_room(const std::optional<StoredPage>& coming);
  bool write_on(const Shelf& shelf, const PageToWrite& page, DiskTime used_at, bool is_labelled);
  void remove(const StoredPage& page, int64_t DiskCounters::*counter);
  void remove_unreadable();
  void discard(const Shelf& shelf);  // with whatever is left of its files

  // Runs `change` with the lock held. No file is touched meanwhile, since the engine's thread takes
  // the same lock.
  template <typename Change>
  void locked(const Change& change) {
    const std::lock_guard lock(mutex_);
    change();
  }

  const std::filesystem::path folder_;
  const DiskLimits limits_;
  Descriptor lock_;
  DiskTime last_time_ = DiskTime::min();

  // Only the one thread changes the index and the limit, so it reads them without the lock.
  mutable std::mutex mutex_;
  DiskIndex index_;
  int64_t limit_bytes_;
  std::set<DiskKey> unreadable_;  // still in the index, until their files are removed
  DiskCounters counters_;
};

}  // namespace ternd
