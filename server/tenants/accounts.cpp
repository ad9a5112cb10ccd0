#include "server/tenants/accounts.h"

#include <cmath>

#include "kernels/check.h"

namespace ternd {
namespace {

BudgetDay budgets_at(Ledger* ledger, double now) {
  const int64_t now_ms = std::llround(now * 1000);
  return ledger != nullptr ? ledger->budget_day(now_ms) : BudgetDay{.time_ms = now_ms};
}

}  // namespace

Accounts::Accounts(std::vector<Tenant> tenants, int slots, std::unique_ptr<Ledger> usage,
                   const WallClock& system_clock, int64_t queue_length)
    : directory(std::move(tenants)),
      ledger(std::move(usage)),
      at_start(budgets_at(ledger.get(), system_clock())),
      clock(static_cast<double>(at_start.time_ms) / 1000, system_clock),
      limiter(
          slots, at_start.spent, [this] { return clock.read().budget; }, queue_length) {}

void Accounts::join_cluster(const ClusterOptions& options) {
  if (!options.is_set()) return;
  TERND_CHECK(ledger != nullptr);
  options.read_password();
  cluster = std::make_unique<ClusterLink>(options, directory, limiter, *ledger);
}

}  // namespace ternd
