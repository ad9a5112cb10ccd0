#include "server/tenants/usage/ledger.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <future>

#include "server/tenants/accounts.h"
#include "server/tenants/usage/report_forms.h"
#include "server/tenants/usage/schema.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace ternd {
namespace {

class LedgerFile : public testing::Test {
 protected:
  void write_first_version() const {
    Database(path, Database::Mode::kCreate)
        .execute(test::read_file(test::fixture_path("ledger/version-1.sql")));
  }

  static void record(Ledger& ledger, UsageRecord row) {
    std::promise<void> settled;
    const Ledger::Receipt receipt(ledger, std::move(row), [&] { settled.set_value(); });
    settled.get_future().wait();
    EXPECT_TRUE(receipt.settled());
  }

  int64_t total(std::string_view column, const UsageQuery& query = {}) const {
    int64_t sum = 0;
    for (const auto& row : read_usage(path, query).rows) sum += row.at(column).as_int64();
    return sum;
  }

  const test::TemporaryFolder folder;
  const std::filesystem::path path = ledger_path(folder.path());
};

TEST_F(LedgerFile, TheFirstVersionIsReadAndWritten) {
  write_first_version();
  EXPECT_EQ(total("requests"), 3);
  Ledger ledger(folder.path());
  record(ledger, {.tenant = "a", .prompt_tokens = 1000});
  EXPECT_EQ(read_usage(path, {.tenant = "a"}).rows, boost::json::parse(R"([
    {"tenant": "a", "requests": 3, "prompt_tokens": 1130, "cached_tokens": 64,
     "completion_tokens": 12, "reasoning_tokens": 2, "charged_tokens": 1078}])")
                                                        .as_array());
}

TEST_F(LedgerFile, ANewOneIsLikeAnUpgradedOne) {
  write_first_version();
  const Ledger upgraded(folder.path());
  const Ledger fresh(folder / "new/state");
  for (const char* pragma : {"PRAGMA table_info(requests)", "PRAGMA index_list(requests)",
                             "PRAGMA user_version", "PRAGMA journal_mode"}) {
    EXPECT_EQ(Database(fresh.path(), Database::Mode::kRead).query(pragma),
              Database(path, Database::Mode::kRead).query(pragma));
  }
}

TEST_F(LedgerFile, ANewerOneIsRefused) {
  Database(path, Database::Mode::kCreate).execute("PRAGMA user_version = 999");
  EXPECT_THROW(Ledger(folder.path()), NewerLedger);
  EXPECT_THAT([&] { read_usage(path, {}); }, test::FailsWith("is a ledger of version 999"));
}

TEST_F(LedgerFile, DaysAreUtcAndBothEndsCount) {
  write_first_version();
  const auto requests = [&](std::string_view bound, const std::string& day) {
    UsageQuery query;
    query.set(bound, day);
    return total("requests", query);
  };
  EXPECT_EQ(requests("until", "2025-12-31"), 1);
  EXPECT_EQ(requests("since", "2026-01-01"), 2);
  for (const char* day : {"2026-02-30", "01/02/2026", "2026-1-1", "2026-01-01T00", ""}) {
    EXPECT_THAT([&] { requests("since", day); }, test::FailsWith("YYYY-MM-DD")) << day;
  }
}

TEST_F(LedgerFile, OnlyTodayCountsAgainstARestoredBudget) {
  write_first_version();
  Accounts accounts({}, 1, std::make_unique<Ledger>(folder.path()), [] { return 1767225601.0; });
  const Limiter::Permit admission(accounts.limiter,
                                  {.name = "a", .limits = {.tokens_per_day = 100}}, 1);
  EXPECT_EQ(admission.standing().tokens.value().remaining, 65);
}

TEST_F(LedgerFile, SeveralServersCanStartAndWriteAtOnce) {
  std::vector<std::future<void>> servers(3);
  for (auto& server : servers) {
    server = std::async(std::launch::async, [this] {
      Ledger ledger(folder.path());
      for (int i = 0; i < 20; ++i) Ledger::Receipt(ledger, {.prompt_tokens = 1}, {});
    });
  }
  for (auto& server : servers) server.get();
  EXPECT_EQ(total("prompt_tokens"), 60);
}

TEST_F(LedgerFile, RowsThatFailAreCountedAndWrittenLater) {
  Ledger ledger(folder.path());
  Database other(path, Database::Mode::kCreate);
  other.execute(
      "CREATE TRIGGER broken AFTER INSERT ON requests WHEN new.tenant = 'b' "
      "BEGIN SELECT RAISE(FAIL, 'no room'); END");
  record(ledger, {.tenant = "b"});
  record(ledger, {.tenant = "a"});
  EXPECT_EQ(ledger.take_failures(), 2);
  EXPECT_EQ(total("requests"), 0);
  other.execute("DROP TRIGGER broken");
  while (ledger.is_failing()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  record(ledger, {.tenant = "a"});
  EXPECT_EQ(ledger.take_failures(), 0);
  EXPECT_EQ(total("requests"), 3);
}

constexpr const char* kRefuseRows =
    "CREATE TRIGGER broken BEFORE INSERT ON requests BEGIN SELECT RAISE(FAIL, 'no room'); END";

TEST_F(LedgerFile, ALongBacklogIsFoldedAndOutlivesItsServer) {
  constexpr int kRequests = 20'100;
  const int64_t now = unix_ms();
  {
    Ledger ledger(folder.path());
    Database(path, Database::Mode::kCreate).execute(kRefuseRows);
    for (int i = 0; i < kRequests; ++i) {
      Ledger::Receipt(ledger,
                      {.ended_at_ms = now,
                       .tenant = i % 2 ? "a" : "b",
                       .user = std::to_string(i % 3),
                       .prompt_tokens = 3},
                      {});
    }
  }
  Database other(path, Database::Mode::kCreate);
  other.execute("DROP TRIGGER broken");
  const Ledger restarted(folder.path());
  EXPECT_EQ(total("requests"), kRequests);
  EXPECT_EQ(total("prompt_tokens", {.tenant = "a"}), 3 * kRequests / 2);
  EXPECT_EQ(read_usage(path, {.groups = {"user"}}).rows.at(2).at("requests"), kRequests / 3);
  EXPECT_EQ(other.number("SELECT count(*) FROM requests WHERE outcome = 'folded'"), 6);
}

// Each attempt to write would find the fault gone, and so end it.
TEST_F(LedgerFile, AfterAFailureANewRowWaitsForTheTimerAndItsReplyDoesNot) {
  Ledger ledger(folder.path());
  Database other(path, Database::Mode::kCreate);
  int deferred = 0;
  for (int attempt = 0; attempt < 20 && deferred == 0; ++attempt) {  // the timer may come between
    other.execute(kRefuseRows);
    record(ledger, {.tenant = "a"});
    other.execute("DROP TRIGGER broken");
    ledger.take_failures();
    record(ledger, {.tenant = "a"});
    deferred = ledger.take_failures();
  }
  EXPECT_EQ(deferred, 1);
}

TEST_F(LedgerFile, ABacklogCountsOnceHoweverOftenItsServerRestarts) {
  const int64_t now = unix_ms();
  { const Ledger maker(folder.path()); }
  Database other(path, Database::Mode::kCreate);
  other.execute(kRefuseRows);
  const auto spent = [&] { return Ledger(folder.path()).budget_day(now).spent["a"]; };
  {
    Ledger first(folder.path());
    record(first, {.ended_at_ms = now,
                   .request_id = "1",
                   .tenant = "a",
                   .user = "\xff\n",
                   .prompt_tokens = 5});
  }
  EXPECT_EQ(spent(), 5);
  const std::string backlog = test::read_file(folder / "backlog-0");
  other.execute("DROP TRIGGER broken");
  EXPECT_EQ(spent(), 5);
  test::write_file(folder / "backlog-1", backlog);  // as if a server had died before clearing it
  EXPECT_EQ(spent(), 5);
  EXPECT_EQ(total("requests"), 1);
}

TEST_F(LedgerFile, TwoServersBothFollowAMove) {
  const int64_t now = unix_ms();
  {
    Ledger first(folder.path());
    Ledger second(folder.path());
    const auto record_on_both = [&] {
      for (Ledger* each : {&first, &second})
        record(*each, {.ended_at_ms = now, .tenant = "a", .prompt_tokens = 1});
    };
    record_on_both();
    std::filesystem::rename(path, folder / "old.db");
    record_on_both();
    record_on_both();
  }
  EXPECT_EQ(read_usage(folder / "old.db", {}).rows.at(0).at("requests"), 2);
  EXPECT_EQ(total("requests"), 4);
}

TEST_F(LedgerFile, AWrongClockAtARestartRenewsNoBudget) {
  constexpr int64_t kNoonMs = 20'000 * kMsPerDay + kMsPerDay / 2;
  Ledger ledger(folder.path());
  const auto spend = [&](int64_t tokens, int64_t error_ms) {
    record(ledger, {.ended_at_ms = kNoonMs + error_ms,
                    .tenant = "a",
                    .prompt_tokens = tokens,
                    .clock_offset_ms = -error_ms});
  };
  const auto spent_at = [&](int64_t now_ms) { return ledger.budget_day(now_ms).spent["a"]; };
  spend(1, 0);
  EXPECT_EQ(spent_at(0), 1);
  EXPECT_EQ(ledger.budget_day(0).time_ms, kNoonMs);
  spend(10, 400 * kMsPerDay);
  EXPECT_EQ(spent_at(kNoonMs), 11);
  EXPECT_EQ(spent_at(kNoonMs + 400 * kMsPerDay), 11);
  spend(100, -400 * kMsPerDay);
  EXPECT_EQ(spent_at(kNoonMs), 111);
  EXPECT_EQ(spent_at(kNoonMs + kMsPerDay), 0);
}

TEST(UsageCsv, NamesStayText) {
  const auto csv = [](const char* name) {
    UsageReport report{.columns = {"user", "requests"}, .groups = 1};
    report.rows.emplace_back(boost::json::object{{"user", name}, {"requests", 1}});
    return usage_as_csv(report);
  };
  EXPECT_EQ(csv("a, \"b\""), "user,requests\r\n\"a, \"\"b\"\"\",1\r\n");
  for (const std::string name : {"=1+1", "+1", "-a", "@a", " =a", "007", "12e34567", "1/2", "TRUE",
                                 "March1", "2 sept", "9am"}) {
    EXPECT_EQ(csv(name.c_str()), "user,requests\r\n\"'" + name + "\",1\r\n");
  }
  for (const std::string name : {"april", "mark1", "a1"}) {
    EXPECT_EQ(csv(name.c_str()), "user,requests\r\n\"" + name + "\",1\r\n");
  }
  EXPECT_EQ(csv("é"), "\xEF\xBB\xBFuser,requests\r\n\"é\",1\r\n");
}

}  // namespace
}  // namespace ternd
