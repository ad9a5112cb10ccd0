#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "server/usage/database.h"

namespace ternd {

// One row of the ledger.
struct UsageRecord {
  int64_t ended_at_ms = 0;  // since 1970
  std::string request_id;
  std::string tenant;
  std::string key_id;
  std::string user;
  std::string model;
  std::string path;
  std::string outcome;
  int64_t prompt_tokens = 0;  // cached ones included
  int64_t cached_tokens = 0;
  int64_t completion_tokens = 0;  // reasoning included
  int64_t reasoning_tokens = 0;
  int64_t queue_ms = 0;
  int64_t prefill_ms = 0;
  int64_t decode_ms = 0;
};

// Writes records on a thread of its own, all that are waiting in one transaction. Those that
// cannot be written are kept, up to a bound, and tried again. Thread-safe.
class Ledger {
  struct Notice;

 public:
  // Tells when a record has been committed, or has failed to be.
  class Receipt {
   public:
    Receipt(Ledger& ledger, UsageRecord record, std::function<void()> on_settled);
    ~Receipt();  // the record is still written, but `on_settled` is no longer called
    Receipt(const Receipt&) = delete;
    Receipt& operator=(const Receipt&) = delete;

    bool settled() const;

   private:
    std::shared_ptr<Notice> notice_;
  };

  // Creates the folder and the file if need be. Throws an Error, which may be a NewerLedger.
  explicit Ledger(const std::filesystem::path& state_dir);
  ~Ledger();  // writes what is waiting

  const std::filesystem::path& path() const { return database_.path(); }

  // The records since the last call that could not be written at the first try.
  int take_failures() { return failures_.exchange(0); }

  bool is_failing() const { return failing_; }

 private:
  struct Entry {
    UsageRecord record;
    std::shared_ptr<Notice> notice;
  };

  void run();
  bool take(std::vector<Entry>& entries);
  void write_backlog();

  // The writing thread's alone.
  Database database_;
  std::deque<UsageRecord> backlog_;
  int64_t lost_records_ = 0;  // since it began to fail

  std::atomic<bool> failing_ = false;
  std::atomic<int> failures_ = 0;
  std::mutex mutex_;
  std::condition_variable news_;
  std::vector<Entry> arrived_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace ternd
