#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <span>

#include "engine/base/descriptor.h"
#include "server/tenants/usage/budget_day.h"
#include "server/tenants/usage/record.h"

namespace ternd {

// Throws an Error if the ledger in this folder is damaged or newer, or lacks one of its files.
// Changes nothing, and passes a folder that has no ledger.
void inspect_ledger(const std::filesystem::path& state_dir);

// The writer's hold on the ledger. It keeps to the ledger's name, whatever becomes of the file that
// had it. Failures throw an Error.
class LedgerWriter {
 public:
  // Creates the folder and the file if need be.
  explicit LedgerWriter(const std::filesystem::path& state_dir);

  const std::filesystem::path& path() const { return path_; }

  // How long to wait for another program's lock.
  void set_patience(std::chrono::milliseconds patience) { patience_ = patience; }

  // All of them or none.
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
  void let_go();

  std::filesystem::path path_;
  std::chrono::milliseconds patience_{0};
  std::optional<Database> database_;  // empty while a new file cannot be made
  BudgetDay earlier_budgets_;         // for that file
  // These descriptors only tell files apart. Closing one releases none of SQLite's locks.
  Descriptor file_;
  std::array<Log, 2> logs_;
};

}  // namespace ternd
