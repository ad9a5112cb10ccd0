#include "server/usage/ledger.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <future>

#include "server/tenants/accounts.h"
#include "server/usage/report_forms.h"
#include "server/usage/schema.h"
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
  const Limiter::Admission admission(accounts.limiter,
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
  record(ledger, {.tenant = "a"});
  EXPECT_EQ(ledger.take_failures(), 0);
  EXPECT_EQ(total("requests"), 3);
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
