#include "server/tenants/accounts.h"

#include "server/usage/report.h"

namespace ternd {
namespace {

std::map<std::string, int64_t> spent_today(const Ledger* ledger, double now) {
  std::map<std::string, int64_t> spent;
  if (ledger == nullptr) return spent;
  const std::chrono::sys_days today(std::chrono::days(static_cast<int64_t>(now) / kSecondsPerDay));
  const UsageReport report = read_usage(ledger->path(), {.first_day = today, .last_day = today});
  for (const boost::json::value& row : report.rows) {
    spent.emplace(std::string(row.at("tenant").as_string()), row.at("charged_tokens").as_int64());
  }
  return spent;
}

}  // namespace

Accounts::Accounts(std::vector<Tenant> tenants, int slots, std::unique_ptr<Ledger> usage,
                   const WallClock& clock)
    : directory(std::move(tenants)),
      ledger(std::move(usage)),
      limiter(slots, spent_today(ledger.get(), clock()), clock) {}

}  // namespace ternd
