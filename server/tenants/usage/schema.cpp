#include "server/tenants/usage/schema.h"

#include <iterator>

namespace ternd {
namespace {

// Entry i takes a ledger from version i to i + 1. People query these tables and keep them for
// years: append a step that adds something, and never edit one.
constexpr const char* kMigrations[] = {
    R"(CREATE TABLE requests (
         id INTEGER PRIMARY KEY,
         ended_at_ms INTEGER NOT NULL,
         request_id TEXT NOT NULL,
         tenant TEXT NOT NULL,
         key_id TEXT NOT NULL,
         user TEXT NOT NULL,
         model TEXT NOT NULL,
         path TEXT NOT NULL,
         outcome TEXT NOT NULL,
         prompt_tokens INTEGER NOT NULL,
         cached_tokens INTEGER NOT NULL,
         completion_tokens INTEGER NOT NULL,
         reasoning_tokens INTEGER NOT NULL,
         queue_ms INTEGER NOT NULL,
         prefill_ms INTEGER NOT NULL,
         decode_ms INTEGER NOT NULL);
       CREATE INDEX requests_by_time ON requests (ended_at_ms);)",
    // `carried` has the tokens of rows that left on the day that they count against, and `archived`
    // the highest id that has left, so that no id is given twice.
    R"(ALTER TABLE requests ADD COLUMN request_count INTEGER NOT NULL DEFAULT 1;
       ALTER TABLE requests ADD COLUMN clock_offset_ms INTEGER NOT NULL DEFAULT 0;
       CREATE TABLE carried (
         ended_at_ms INTEGER NOT NULL,
         clock_offset_ms INTEGER NOT NULL,
         tenant TEXT NOT NULL,
         charged_tokens INTEGER NOT NULL);
       CREATE TABLE archived (last_id INTEGER NOT NULL);
       INSERT INTO archived VALUES (0);)",
};

constexpr int kLedgerVersion = std::size(kMigrations);

// This is a single statement, since another server may be creating the tables.
constexpr const char* kForeignTables =
    "SELECT count(*) FROM sqlite_schema, pragma_user_version WHERE user_version = 0";

}  // namespace

std::filesystem::path ledger_path(const std::filesystem::path& state_dir) {
  return state_dir / "usage.db";
}

std::filesystem::path with_suffix(std::filesystem::path path, std::string_view suffix) {
  return path += suffix;
}

std::filesystem::path name_beside(const std::filesystem::path& ledger, std::string_view label) {
  for (int number = 1;; ++number) {
    auto path =
        std::filesystem::path(ledger).replace_extension(fmt::format("{}-{}.db", label, number));
    if (std::error_code ignored; !exists(path, ignored)) return path;
  }
}

int ledger_version(Database& ledger) {
  const int version = static_cast<int>(ledger.number("PRAGMA user_version"));
  const bool is_foreign = version == 0 && ledger.number(kForeignTables) > 0;
  if (version < 0 || is_foreign) fail("{} is not a usage ledger", ledger.path().string());
  if (version > kLedgerVersion) {
    throw NewerLedger(fmt::format(
        "{} is a ledger of version {}, and this ternd knows only up to {}; use a newer ternd or "
        "another --state-dir",
        ledger.path().string(), version, kLedgerVersion));
  }
  return version;
}

void check_ledger_pages(Database& ledger) {
  if (ledger.query("PRAGMA quick_check(1)").at(0).at("quick_check") != "ok") {
    throw DamagedDatabase(ledger.path().string() + ": database disk image is malformed");
  }
}

void upgrade_ledger(Database& ledger) {
  if (ledger_version(ledger) == kLedgerVersion) return;
  // Another server may have done it in between.
  ledger.transact([&] {
    for (int version = ledger_version(ledger); version < kLedgerVersion; ++version) {
      ledger.execute(kMigrations[version]);
      ledger.execute(fmt::format("PRAGMA user_version = {}", version + 1));
    }
  });
}

}  // namespace ternd
