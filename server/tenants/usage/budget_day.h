#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>

#include "server/tenants/usage/database.h"
#include "server/tenants/usage/record.h"

// What a ledger says of the daily budgets. `now_ms` is the system's time, which may be wrong.
namespace ternd {

using TokensByTenant = std::map<std::string, int64_t>;

struct BudgetDay {
  int64_t time_ms = 0;  // where the budgets' clock goes on from
  TokensByTenant spent;
};

// The budget day of the last row continues, unless the clock has reached a later date than that
// row's. `unwritten` are rows that the ledger is yet to get.
BudgetDay read_budget_day(Database& ledger, int64_t now_ms,
                          std::span<const UsageRecord> unwritten = {});

// Makes the ledger count at least as much as `earlier`, which was read from its predecessor.
void carry_budgets(Database& ledger, const BudgetDay& earlier, int64_t now_ms);

// Deletes the rows that meet an SQL condition. What they count against today's budgets stays. Call
// it within a transaction.
void delete_but_carry(Database& ledger, const std::string& condition, int64_t now_ms);

}  // namespace ternd
