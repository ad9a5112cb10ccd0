#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "server/tenants/usage/backlog.h"
#include "server/tenants/usage/ledger_writer.h"

namespace ternd {

// Writes records on a thread of its own, all that are waiting in one transaction. After a
// failure they go to a backlog, which is tried again on a timer. Thread-safe.
class Ledger {
  struct ReceiptState;

 public:
  // Tells when a record has been committed, or is in the backlog.
  class Receipt {
   public:
    Receipt(Ledger& ledger, UsageRecord record, std::function<void()> on_settled);
    ~Receipt();  // the record is still written, but `on_settled` is no longer called
    Receipt(const Receipt&) = delete;
    Receipt& operator=(const Receipt&) = delete;

    bool settled() const;

   private:
    std::shared_ptr<ReceiptState> state_;
  };

  // Creates the folder and the file if need be, and takes over the backlogs of servers that have
  // stopped. Throws an Error, which may be a NewerLedger or a DamagedDatabase.
  explicit Ledger(const std::filesystem::path& state_dir);
  ~Ledger() { close(); }

  // Writes what is waiting, and takes no more records. It can still be read.
  void close();

  const std::filesystem::path& path() const { return writer_.path(); }

  // Counts the backlog's records too. Throws an Error.
  BudgetDay budget_day(int64_t now_ms);

  // Lends the file and the backlog. Nothing is written meanwhile, so be quick. Throws an Error.
  using Reader = std::function<void(Database& file, std::span<const UsageRecord> backlog)>;
  void read(const Reader& reader);

  // These are LedgerWriter's.
  void watch_moves(std::function<void(Database&)> watcher);
  void scatter_ids();

  // Counts the records since the last call that could not be written at the first try.
  int take_failures() { return failures_.exchange(0); }

  bool is_failing() const { return failing_; }

 private:
  struct Entry {
    UsageRecord record;
    std::shared_ptr<ReceiptState> receipt;
  };

  using Clock = std::chrono::steady_clock;

  void claim_backlog();
  void run();
  bool take(std::vector<Entry>& entries, Clock::time_point deadline);
  void write_new(std::vector<Entry>& entries);
  void maintain(bool is_last);
  void note_failure(const std::exception& error);

  std::mutex files_mutex_;  // guards the next three members
  LedgerWriter writer_;
  std::optional<Backlog> backlog_;  // always set, once constructed
  // Rounds of `maintain` since the last write, while its rows may be in the write-ahead log alone.
  std::optional<int> quiet_rounds_;

  std::atomic<bool> failing_ = false;
  std::atomic<int> failures_ = 0;
  std::mutex mutex_;
  std::condition_variable news_;
  std::vector<Entry> arrived_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace ternd
