#include "server/tenants/usage/ledger.h"

#include <spdlog/spdlog.h>

#include <boost/json/serialize.hpp>
#include <utility>

#include "server/base/files.h"

namespace ternd {
namespace {

// Replies wait for their rows, so this is the longest that another program's lock can hold them up.
constexpr std::chrono::seconds kLockPatience(1);
constexpr std::chrono::seconds kRoundInterval(1);

}  // namespace

struct Ledger::ReceiptState {
  void settle() {
    const std::lock_guard lock(mutex);
    settled = true;
    if (on_settled) on_settled();
  }

  std::mutex mutex;
  std::function<void()> on_settled;
  std::atomic<bool> settled = false;
};

Ledger::Receipt::Receipt(Ledger& ledger, UsageRecord record, std::function<void()> on_settled)
    : state_(std::make_shared<ReceiptState>()) {
  state_->on_settled = std::move(on_settled);
  const std::lock_guard lock(ledger.mutex_);
  ledger.arrived_.push_back({std::move(record), state_});
  ledger.news_.notify_one();
}

Ledger::Receipt::~Receipt() {
  const std::lock_guard lock(state_->mutex);
  state_->on_settled = nullptr;
}

bool Ledger::Receipt::settled() const { return state_->settled; }

Ledger::Ledger(const std::filesystem::path& state_dir) : writer_(state_dir) {
  writer_.set_patience(kLockPatience);
  claim_backlog();
  if (!backlog_->records().empty()) maintain(false);
  thread_ = std::thread([this] { run(); });
}

void Ledger::close() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  news_.notify_one();
  thread_.join();
}

BudgetDay Ledger::budget_day(int64_t now_ms) {
  const std::lock_guard lock(files_mutex_);
  return read_budget_day(writer_.database(), now_ms, backlog_->records());
}

void Ledger::read(const Reader& reader) {
  const std::lock_guard lock(files_mutex_);
  reader(writer_.database(), backlog_->records());
}

void Ledger::watch_moves(std::function<void(Database&)> watcher) {
  const std::lock_guard lock(files_mutex_);
  writer_.watch_moves(std::move(watcher));
}

void Ledger::scatter_ids() {
  const std::lock_guard lock(files_mutex_);
  writer_.scatter_ids();
}

// Keeps the first backlog that is free, and empties the others into the ledger. A server may have
// stopped between writing its backlog and clearing it.
void Ledger::claim_backlog() {
  std::optional<Backlog> own;
  for (int number = 0;; ++number) {
    const std::filesystem::path file = Backlog::path_in(path().parent_path(), number);
    if (own && is_absent(file)) break;
    std::optional<Backlog> found = Backlog::claim(file);
    if (!found) continue;
    if (!found->records().empty() && writer_.holds(found->records().front())) found->clear();
    if (!own) {
      own = std::move(found);
    } else if (!found->records().empty()) {
      writer_.insert(found->records());
      found->clear();
    }
  }
  backlog_ = std::move(own);
}

void Ledger::run() {
  std::vector<Entry> entries;
  Clock::time_point next_round = Clock::now() + kRoundInterval;
  for (bool is_open = true; is_open;) {
    is_open = take(entries, next_round);
    const std::lock_guard lock(files_mutex_);
    if (!entries.empty()) write_new(entries);
    for (const Entry& entry : entries) entry.receipt->settle();
    if (is_open && Clock::now() < next_round) continue;
    maintain(!is_open);
    next_round = Clock::now() + kRoundInterval;
  }
  if (backlog_->records().empty()) return;
  if (backlog_->save()) return spdlog::warn("the usage ledger gets its backlog at the next start");
  spdlog::error("the usage ledger's backlog cannot be stored; its columns are {}", kRecordColumns);
  for (const UsageRecord& record : backlog_->records()) {
    spdlog::error("not stored: {}", serialize(record_values(record)));
  }
}

// Returns false once the ledger is closing.
bool Ledger::take(std::vector<Entry>& entries, Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  news_.wait_until(lock, deadline, [this] { return closing_ || !arrived_.empty(); });
  entries = std::exchange(arrived_, {});
  return !closing_;
}

void Ledger::write_new(std::vector<Entry>& entries) {
  std::vector<UsageRecord> records;
  for (Entry& entry : entries) records.push_back(std::move(entry.record));
  try {
    if (!failing_) {
      writer_.set_patience(kLockPatience);
      quiet_rounds_ = 0;
      return writer_.insert(records);
    }
  } catch (const std::exception& error) {
    note_failure(error);
  }
  failures_ += static_cast<int>(records.size());
  for (UsageRecord& record : records) backlog_->add(std::move(record));
}

// Runs on the timer: it retries the backlog, and notices a moved file even while no request ends.
void Ledger::maintain(bool is_last) {
  writer_.set_patience(is_last ? kLockPatience : std::chrono::seconds(0));
  try {
    Database& database = writer_.database();
    if (!backlog_->records().empty()) {
      writer_.insert(backlog_->records());
      backlog_->clear();
      quiet_rounds_ = 0;
    }
    if (backlog_->has_moved()) {
      claim_backlog();
      if (!backlog_->records().empty()) return maintain(is_last);
    }
    if (failing_.exchange(false)) spdlog::warn("the usage ledger is written again");
    // In a lull, the file is made complete by itself, for whoever copies it.
    if (quiet_rounds_ && (*quiet_rounds_)++ > 0) {
      quiet_rounds_.reset();
      database.execute("PRAGMA wal_checkpoint(PASSIVE)");
    }
  } catch (const std::exception& error) {
    note_failure(error);
    backlog_->save();
  }
}

// Only the start and the end of a failure are logged, since the log may be on the same disk.
void Ledger::note_failure(const std::exception& error) {
  if (failing_.exchange(true)) return;
  spdlog::error("cannot write the usage ledger, and will keep trying: {}", error.what());
}

}  // namespace ternd
