#include "server/tenants/usage/budget_day.h"

#include <algorithm>

namespace ternd {
namespace {

constexpr std::string_view kCharges =
    "SELECT ended_at_ms, clock_offset_ms, tenant, "
    "prompt_tokens - cached_tokens + completion_tokens AS charged_tokens FROM main.requests";

// Gives the time on the budgets' clock, from the end and the offset of the last row.
int64_t time_after(int64_t ended_at_ms, int64_t offset_ms, int64_t now_ms) {
  const int64_t counted_at_ms = ended_at_ms + offset_ms;
  const int64_t today = now_ms / kMsPerDay;
  if (today > ended_at_ms / kMsPerDay || today == counted_at_ms / kMsPerDay) return now_ms;
  return counted_at_ms + std::max<int64_t>(0, now_ms - ended_at_ms);
}

int64_t budget_time_ms(Database& ledger, int64_t now_ms) {
  for (const char* table : {"requests", "carried"}) {
    const boost::json::array last = ledger.query(fmt::format(
        "SELECT ended_at_ms, clock_offset_ms FROM main.{} ORDER BY rowid DESC LIMIT 1", table));
    if (last.empty()) continue;
    return time_after(last[0].at("ended_at_ms").as_int64(),
                      last[0].at("clock_offset_ms").as_int64(), now_ms);
  }
  return now_ms;
}

// Gives the SQL condition that a row is today's by either clock.
std::string counts_today(int64_t now_ms, int64_t budget_ms) {
  return fmt::format("(ended_at_ms / {0} = {1} OR (ended_at_ms + clock_offset_ms) / {0} = {2})",
                     kMsPerDay, now_ms / kMsPerDay, budget_ms / kMsPerDay);
}

}  // namespace

BudgetDay read_budget_day(Database& ledger, int64_t now_ms,
                          std::span<const UsageRecord> unwritten) {
  BudgetDay day{.time_ms = unwritten.empty()
                               ? budget_time_ms(ledger, now_ms)
                               : time_after(unwritten.back().ended_at_ms,
                                            unwritten.back().clock_offset_ms, now_ms)};
  const std::string totals = fmt::format(
      "SELECT tenant, sum(charged_tokens) AS tokens FROM ({} UNION ALL SELECT * FROM carried) "
      "WHERE {} GROUP BY tenant",
      kCharges, counts_today(now_ms, day.time_ms));
  for (const boost::json::value& row : ledger.query(totals)) {
    day.spent.emplace(std::string(row.at("tenant").as_string()), row.at("tokens").as_int64());
  }
  for (const UsageRecord& row : unwritten) {
    if (row.ended_at_ms / kMsPerDay == now_ms / kMsPerDay ||
        (row.ended_at_ms + row.clock_offset_ms) / kMsPerDay == day.time_ms / kMsPerDay) {
      day.spent[row.tenant] += row.charged_tokens();
    }
  }
  return day;
}

void carry_budgets(Database& ledger, const BudgetDay& earlier, int64_t now_ms) {
  ledger.transact([&] {
    TokensByTenant counted = read_budget_day(ledger, now_ms).spent;
    Database::Statement insert(ledger, "INSERT INTO carried VALUES (?, ?, ?, ?)");
    for (const auto& [tenant, tokens] : earlier.spent) {
      const int64_t missing = tokens - counted[tenant];
      if (missing > 0) insert.run({now_ms, earlier.time_ms - now_ms, tenant, missing});
    }
  });
}

void delete_but_carry(Database& ledger, const std::string& condition, int64_t now_ms) {
  ledger.execute(fmt::format(
      R"(INSERT INTO main.carried
           SELECT max(ended_at_ms), clock_offset_ms, tenant, sum(charged_tokens)
           FROM ({0} WHERE {1}) WHERE {2}
           GROUP BY tenant, ended_at_ms / {3}, (ended_at_ms + clock_offset_ms) / {3} ORDER BY 1;
         DELETE FROM main.requests WHERE {1})",
      kCharges, condition, counts_today(now_ms, budget_time_ms(ledger, now_ms)), kMsPerDay));
}

}  // namespace ternd
