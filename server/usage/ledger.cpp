#include "server/usage/ledger.h"

#include <spdlog/spdlog.h>

#include <chrono>
#include <utility>

#include "server/usage/files.h"
#include "server/usage/schema.h"

namespace ternd {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxBacklog = 10'000;
constexpr auto kWriteRetryDelay = std::chrono::seconds(5);

Database open_for_writing(const fs::path& state_dir) {
  create_private_folder(state_dir);
  Database database(ledger_path(state_dir), Database::Mode::kCreate);
  upgrade_ledger(database);
  return database;
}

void insert_record(Database& database, const UsageRecord& record) {
  const auto text = [](const std::string& value) { return boost::json::string(value); };
  database.query(
      "INSERT INTO requests (ended_at_ms, request_id, tenant, key_id, user, model, path, outcome, "
      "prompt_tokens, cached_tokens, completion_tokens, reasoning_tokens, queue_ms, prefill_ms, "
      "decode_ms) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      {record.ended_at_ms, text(record.request_id), text(record.tenant), text(record.key_id),
       text(record.user), text(record.model), text(record.path), text(record.outcome),
       record.prompt_tokens, record.cached_tokens, record.completion_tokens,
       record.reasoning_tokens, record.queue_ms, record.prefill_ms, record.decode_ms});
}

}  // namespace

struct Ledger::Notice {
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
    : notice_(std::make_shared<Notice>()) {
  notice_->on_settled = std::move(on_settled);
  const std::lock_guard lock(ledger.mutex_);
  ledger.arrived_.push_back({std::move(record), notice_});
  ledger.news_.notify_one();
}

Ledger::Receipt::~Receipt() {
  const std::lock_guard lock(notice_->mutex);
  notice_->on_settled = nullptr;
}

bool Ledger::Receipt::settled() const { return notice_->settled; }

Ledger::Ledger(const fs::path& state_dir)
    : database_(open_for_writing(state_dir)), thread_([this] { run(); }) {}

Ledger::~Ledger() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  news_.notify_one();
  thread_.join();
}

void Ledger::run() {
  std::vector<Entry> entries;
  for (bool is_open = true; is_open;) {
    is_open = take(entries);
    for (Entry& entry : entries) backlog_.push_back(std::move(entry.record));
    if (!backlog_.empty()) write_backlog();
    if (failing_) failures_ += static_cast<int>(entries.size());
    for (const Entry& entry : entries) entry.notice->settle();
  }
  if (failing_) {
    spdlog::error("the usage ledger is closed; requests lost: {}",
                  lost_records_ + std::ssize(backlog_));
  }
}

// Waits until there is something to do. Returns false once the ledger is closing.
bool Ledger::take(std::vector<Entry>& entries) {
  std::unique_lock lock(mutex_);
  const auto has_news = [this] { return closing_ || !arrived_.empty(); };
  if (failing_) {
    news_.wait_for(lock, kWriteRetryDelay, has_news);
  } else {
    news_.wait(lock, has_news);
  }
  entries = std::exchange(arrived_, {});
  return !closing_;
}

// Only the start and the end of a failure are logged, since the log may be on the same disk.
void Ledger::write_backlog() {
  try {
    database_.transact([this] {
      for (const UsageRecord& record : backlog_) insert_record(database_, record);
    });
  } catch (const Error& error) {
    if (!failing_.exchange(true)) {
      spdlog::error("cannot write the usage ledger, and will keep trying: {}", error.what());
    }
    for (; backlog_.size() > kMaxBacklog; ++lost_records_) backlog_.pop_front();
    return;
  }
  backlog_.clear();
  if (failing_.exchange(false)) {
    spdlog::warn("the usage ledger is written again; requests lost: {}",
                 std::exchange(lost_records_, 0));
  }
}

}  // namespace ternd
