#include "server/tenants/usage/ledger_writer.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "engine/base/atomic_file.h"
#include "server/base/files.h"
#include "server/http/random_id.h"
#include "server/tenants/usage/backlog.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kWidestGap = 1 << 24;

void complete_moved_file(Database& ledger) {
  if (ledger.number("PRAGMA wal_checkpoint(FULL)") != 0) {
    fail("{} was moved, and another program is still using it", ledger.path().string());
  }
  spdlog::warn(
      "the usage ledger was moved; that file has every row until now, and later ones go to {}",
      ledger.path().string());
}

fs::path copy_deleted_file(Database& ledger) {
  fs::path copy = name_beside(ledger.path(), "replaced");
  try {
    ledger.query("VACUUM INTO ?", {boost::json::string(copy.string())});
  } catch (const Error&) {
    std::error_code ignored;
    fs::remove(copy, ignored);
    throw;
  }
  return copy;
}

}  // namespace

void inspect_ledger(const fs::path& state_dir) {
  const fs::path path = ledger_path(state_dir);
  if (is_absent(path)) {
    if (size_or_zero(with_suffix(path, "-wal")) == 0) return;
    fail(
        "{0} is gone, but its latest rows are still in {0}-wal; put it back, or move that file "
        "beside it as NAME-wal",
        path.string());
  }
  std::error_code error;
  if (fs::file_size(path, error) == 0 && !is_absent(Backlog::path_in(state_dir, 0))) {
    throw DamagedDatabase(path.string() + ": the file has been emptied");
  }
  Database ledger(path, Database::Mode::kRead);
  ledger_version(ledger);
  check_ledger_pages(ledger);
}

LedgerWriter::LedgerWriter(const fs::path& state_dir) : path_(ledger_path(state_dir)) {
  create_private_folder(state_dir);  // the ledger names people, and tells when they work
  const Descriptor lock = lock_folder(state_dir);
  inspect_ledger(state_dir);
  open();
}

void LedgerWriter::insert(std::span<const UsageRecord> records) {
  Database& ledger = database();
  ledger.transact([&] {
    int64_t id = ledger.number(
        "SELECT max(last_id, (SELECT coalesce(max(id), 0) FROM requests)) FROM archived");
    if (scatters_ids_ && !has_scattered_)
      id += static_cast<int64_t>(http::random_bits() % kWidestGap);
    Database::Statement statement(
        ledger, fmt::format("INSERT INTO requests ({}, id) VALUES "
                            "(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                            kRecordColumns));
    for (const UsageRecord& record : records) {
      boost::json::array values = record_values(record);
      values.push_back(++id);
      statement.run(values);
    }
  });
  has_scattered_ = scatters_ids_;
}

bool LedgerWriter::holds(const UsageRecord& record) {
  return database().number(
             "SELECT count(*) FROM requests WHERE ended_at_ms = ? AND request_id = ? AND tenant = "
             "?",
             {record.ended_at_ms, record.request_id, record.tenant}) > 0;
}

Database& LedgerWriter::database() {
  if (!database_ || !is_in_place()) {
    create_private_folder(path_.parent_path());
    const Descriptor lock = lock_folder(path_.parent_path());
    if (database_) close_old_file();
    open();
  }
  database_->set_patience(patience_);
  return *database_;
}

bool LedgerWriter::is_in_place() const {
  return is_file_at(file_, path_) &&
         std::ranges::all_of(logs_, [](const Log& log) { return is_file_at(log.file, log.path); });
}

void LedgerWriter::open() {
  const bool is_new = is_absent(path_);
  Database ledger(path_, Database::Mode::kCreate);
  // SQLite opens a file that it may not write, and fails only later.
  check_writable(path_);
  upgrade_ledger(ledger);
  if (!earlier_budgets_.spent.empty()) carry_budgets(ledger, earlier_budgets_, unix_ms());
  earlier_budgets_ = {};
  has_scattered_ = false;
  database_ = std::move(ledger);
  file_ = identify_file(path_);
  // If the name is a link, SQLite keeps the logs beside the file that it leads to.
  std::error_code error;
  fs::path target = fs::canonical(path_, error);
  if (error) target = path_;  // it has been moved again, which the next look will find
  logs_[0].path = with_suffix(target, "-wal");
  logs_[1].path = with_suffix(target, "-shm");
  for (Log& log : logs_) log.file = identify_file(log.path);
  if (!is_new) return;
  for (const fs::path& file : {target, logs_[0].path, logs_[1].path}) protect_new_database(file);
}

// When the file is moved or deleted, its write-ahead log stays behind with the latest rows. SQLite
// would take that log for the next file's, so its rows are saved and it is removed.
void LedgerWriter::close_old_file() {
  database_->set_patience(patience_);
  std::optional<fs::path> copy;
  try {
    if (is_deleted(file_)) {
      copy = copy_deleted_file(*database_);
    } else {
      complete_moved_file(*database_);
    }
    earlier_budgets_ = read_budget_day(*database_, unix_ms());
    if (on_moved_) on_moved_(*database_);
  } catch (const DamagedDatabase& error) {
    spdlog::error("the file that was the usage ledger is damaged: {}", error.what());
  }
  database_.reset();
  for (const Log& log : logs_) {
    if (std::error_code ignored; is_file_at(log.file, log.path)) fs::remove(log.path, ignored);
  }
  if (!copy) return;
  const fs::path home = is_absent(path_) ? path_ : *copy;
  publish_file(*copy, home);
  spdlog::warn("the usage ledger was deleted or replaced; its rows are now in {}", home.string());
}

}  // namespace ternd
