#pragma once

// engine/disk stores pages in files, so that they outlive their pool and their process. A server
// has one DiskTier, and each of its models sees that through a PageStore (model_store.h). Which
// pages are saved and loaded is decided in engine/cache.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <filesystem>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "engine/disk/disk_keeper.h"

namespace ternd {

struct DiskTierOptions {
  std::filesystem::path folder;
  DiskLimits limits;
  std::chrono::milliseconds outage{30'000};  // how long it stays off after a failure
  // Called from the tier's thread with the cause when the tier goes off, and with none when it is
  // on again.
  std::function<void(const std::string& cause)> on_change;
};

// Runs a DiskKeeper on threads of its own: one that changes the folder, and some that read. No
// method throws or waits for the disk, but for `await_listing`. All are thread-safe.
class DiskTier {
 public:
  // Called once, from one of the tier's threads.
  using Done = std::function<void(bool succeeded)>;

  explicit DiskTier(DiskTierOptions options);

  const std::filesystem::path& folder() const { return options_.folder; }

  // Returns once the stored pages can be found, or a little after construction at the latest.
  void await_listing();

  // It is also off while the disk leaves a request unanswered for long.
  bool is_on() const;
  bool contains(const DiskKey& key) const { return is_on() && keeper_.contains(key); }
  double read_bytes_per_second() const;
  DiskStats stats() const;

  // Touches and writes happen in the order given. A page's bytes are in use until `done`.
  void touch(std::vector<DiskKey> path);
  void write(PageToWrite page, Done done);
  void read(const DiskKey& key, std::span<std::byte> page, Done done);

 private:
  using Clock = std::chrono::steady_clock;

  struct Change {
    std::vector<DiskKey> touched;
    PageToWrite page;
    Done done;  // set for a write
  };

  struct Read {
    DiskKey key{};
    std::span<std::byte> page;
    Done done;
  };

  template <typename Work>
  void off_on_failure(const Work& work);
  template <typename Work>
  double timed(const Work& work);

  void keep(const std::stop_token& stop);
  void maintain(const std::stop_token& stop);
  void apply(const Change& change);
  void serve_reads(const std::stop_token& stop);
  void end_listing(bool is_open);
  double believed_seconds_per_byte() const;

  const DiskTierOptions options_;
  const Clock::time_point made_at_ = Clock::now();
  DiskKeeper keeper_;

  // Only the keeping thread uses these.
  Clock::time_point maintain_at_ = made_at_;
  std::string cause_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Change> changes_;
  std::deque<Read> reads_;
  std::multiset<Clock::time_point> waiting_since_;  // for each use of the disk in progress
  bool is_listed_ = false;
  bool is_open_ = false;
  int64_t outages_ = 0;
  int reading_ = 0;
  double seconds_per_byte_;
  Clock::time_point measured_at_ = made_at_;

  std::vector<std::jthread> threads_;  // last, so that they finish their work first
};

}  // namespace ternd
