#pragma once

// server/tenants tells from a request's key who sent it, and holds each tenant to its limits.
// usage/ keeps the ledger, an SQLite file with a row for each finished request.

#include <memory>
#include <vector>

#include "server/tenants/budget_clock.h"
#include "server/tenants/cluster/link.h"
#include "server/tenants/directory.h"
#include "server/tenants/limiter.h"
#include "server/tenants/usage/ledger.h"

namespace ternd {

// Who may use the server, how much, and what they have used.
struct Accounts {
  // What `usage` has for today counts against the daily budgets.
  Accounts(std::vector<Tenant> tenants, int slots, std::unique_ptr<Ledger> usage,
           const WallClock& system_clock = unix_seconds,
           int64_t queue_length = RequestLimits().queue_length);

  // Does nothing unless the options name a database. Throws an Error.
  void join_cluster(const ClusterOptions& options);

  bool is_recording() const { return ledger && !ledger->is_failing(); }

  Directory directory;
  const std::unique_ptr<Ledger> ledger;  // null if there is nowhere to keep one
  const BudgetDay at_start;
  BudgetClock clock;
  Limiter limiter;
  std::unique_ptr<ClusterLink> cluster;  // null for a server by itself
};

}  // namespace ternd
