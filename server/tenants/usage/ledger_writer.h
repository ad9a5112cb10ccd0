#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

#include "engine/base/descriptor.h"
#include "server/tenants/usage/budget_day.h"
#include "server/tenants/usage/record.h"

namespace ternd {

// Throws an Error if the ledger in this folder is damaged or newer, or lacks one of its files.
// Changes nothing, and passes a folder that has no ledger.
void inspect_ledger(const std::filesystem::path& state_dir);

// Writes to whichever file has the ledger's name, even after the first one is moved or deleted.
// Failures throw an Error.
class LedgerWriter {
 public:
  // Creates the folder and the file if need be.
  explicit LedgerWriter(const std::filesystem::path& state_dir);

  const std::filesystem::path& path() const { return path_; }

  // How long to wait for another program's lock.
  void set_patience(std::chrono::milliseconds patience) { patience_ = patience; }

  // `watcher` gets the last look at a file that has lost the ledger's name. It must not throw.
  void watch_moves(std::function<void(Database&)> watcher) { on_moved_ = std::move(watcher); }

  // From now on, the first row that it writes to a file skips a random number of ids.
  void scatter_ids() { scatters_ids_ = true; }

  // Inserts all the records, or none.
  void insert(std::span<const UsageRecord> records);

  bool holds(const UsageRecord& record);

  // If the file was moved, this completes it and begins another, which keeps today's budgets. If it
  // was deleted, this writes its rows out again.
  Database& database();

 private:
  struct Log {
    std::filesystem::path path;
    Descriptor file;
  };

  bool is_in_place() const;
  void open();
  void close_old_file();

  std::filesystem::path path_;
  std::chrono::milliseconds patience_{0};
  std::function<void(Database&)> on_moved_;
  bool scatters_ids_ = false;
  bool has_scattered_ = false;        // in this file
  std::optional<Database> database_;  // empty while a new file cannot be made
  BudgetDay earlier_budgets_;         // to be carried into the new file
  // These come from `identify_file`, so closing one releases none of SQLite's locks.
  Descriptor file_;
  std::array<Log, 2> logs_;
};

}  // namespace ternd
