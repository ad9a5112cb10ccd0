#include "server/tenants/usage/archive.h"

#include <boost/algorithm/string/replace.hpp>
#include <chrono>
#include <thread>

#include "server/base/files.h"
#include "server/tenants/usage/budget_day.h"
#include "server/tenants/usage/schema.h"

namespace ternd {
namespace {

// Rows are deleted this many at a time, with a pause in which a server can have the lock.
constexpr int kRowsPerDeletion = 5000;
constexpr std::chrono::milliseconds kPauseBetweenDeletions(30);

void check_is_apart(const std::filesystem::path& archive, const std::filesystem::path& ledger) {
  for (const char* suffix : {"", "-wal", "-shm"}) {
    if (std::error_code ignored; equivalent(archive, with_suffix(ledger, suffix), ignored)) {
      fail("{} is the ledger itself; name another file", archive.string());
    }
  }
}

// Gives the SQL condition that `other` has the very same row, with the same id, as the table
// `requests`.
std::string is_also_in(std::string_view other) {
  std::string own(kRecordColumns);
  boost::algorithm::replace_all(own, ", ", ", requests.");
  return fmt::format(
      "EXISTS (SELECT 1 FROM {}.requests AS twin WHERE (id, {}) = (requests.id, requests.{}))",
      other, kRecordColumns, own);
}

// The ledger is only read, so a server goes on writing.
void copy_rows(const std::filesystem::path& ledger, int64_t before_ms,
               const std::filesystem::path& path) {
  open_or_create(path, 0600, "write to");
  Database archive(path, Database::Mode::kCreateSingleFile);
  upgrade_ledger(archive);
  check_ledger_pages(archive);
  archive.query("ATTACH ? AS live", {boost::json::string(absolute(ledger).string())});
  const std::string missing = fmt::format("FROM live.requests WHERE ended_at_ms < {} AND NOT {}",
                                          before_ms, is_also_in("main"));
  if (archive.number("SELECT count(*) " + missing + " AND id IN (SELECT id FROM main.requests)") >
      0) {
    fail("{} has the rows of another ledger, with the same ids; name a new file", path.string());
  }
  archive.execute(fmt::format("INSERT INTO main.requests (id, {0}) SELECT id, {0} {1}",
                              kRecordColumns, missing));
}

// Returns the requests that it deleted: none once there are no more.
int64_t delete_some_rows(Database& ledger, int64_t before_ms) {
  int64_t requests = 0;
  ledger.execute(
      fmt::format("DELETE FROM batch; INSERT INTO batch SELECT id FROM main.requests "
                  "WHERE ended_at_ms < {} AND {} LIMIT {}",
                  before_ms, is_also_in("archive"), kRowsPerDeletion));
  ledger.transact([&] {
    requests = ledger.number("SELECT sum(request_count) FROM main.requests WHERE id IN batch");
    ledger.execute(
        "UPDATE main.archived SET last_id = max(last_id, (SELECT coalesce(max(id), 0) FROM "
        "batch))");
    delete_but_carry(ledger, "id IN batch", unix_ms());
  });
  return requests;
}

}  // namespace

int64_t archive_usage(const std::filesystem::path& ledger, int64_t before_ms,
                      const std::filesystem::path& archive) {
  Database live(ledger, Database::Mode::kCreate);
  upgrade_ledger(live);
  check_is_apart(archive, ledger);
  copy_rows(ledger, before_ms, absolute(archive));
  live.query("ATTACH ? AS archive", {boost::json::string(absolute(archive).string())});
  live.execute("PRAGMA temp_store = MEMORY; CREATE TEMP TABLE batch (id INTEGER PRIMARY KEY)");
  int64_t moved = 0;
  while (const int64_t requests = delete_some_rows(live, before_ms)) {
    moved += requests;
    std::this_thread::sleep_for(kPauseBetweenDeletions);
  }
  return moved;
}

}  // namespace ternd
