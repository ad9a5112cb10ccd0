#include "server/tenants/accounts.h"

#include "server/usage/report.h"

namespace ternd {

TokensByTenant spent_today(const std::filesystem::path& ledger, double now) {
  TokensByTenant spent;
  const std::chrono::sys_days today(std::chrono::days(static_cast<int64_t>(now) / kSecondsPerDay));
  const UsageReport report = read_usage(ledger, {.first_day = today, .last_day = today});
  for (const boost::json::value& row : report.rows) {
    spent.emplace(std::string(row.at("tenant").as_string()), row.at("charged_tokens").as_int64());
  }
  return spent;
}

Accounts::Accounts(std::vector<Tenant> tenants, int slots, std::unique_ptr<Ledger> usage,
                   const WallClock& clock, int64_t queue_length)
    : directory(std::move(tenants)),
      ledger(std::move(usage)),
      limiter(slots, ledger ? spent_today(ledger->path(), clock()) : TokensByTenant(), clock,
              queue_length) {}

}  // namespace ternd
