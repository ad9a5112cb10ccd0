#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "engine/base/error.h"
#include "server/base/request_limits.h"
#include "server/tenants/tenant.h"
#include "server/tenants/usage/budget_day.h"

namespace ternd {

// Seconds since 1970 began, in UTC.
using WallClock = std::function<double()>;

double unix_seconds();

inline constexpr int64_t kSecondsPerDay = 86400;

// What is left of one limit.
struct Allowance {
  int64_t limit = 0;
  int64_t remaining = 0;     // 0 in overdraft
  double reset_seconds = 0;  // until all of it is back
};

// What a tenant has left, as a reply's headers report it.
struct Standing {
  std::optional<Allowance> requests;
  std::optional<Allowance> tokens;  // of the minute or the day, whichever has less left
};

enum class Limit { kRequestsPerMinute, kTokensPerMinute, kTokensPerDay, kConcurrency, kQueue };

struct LimitReached : Error {
  LimitReached(Limit which, double wait, const Standing& left, const std::string& message)
      : Error(message), limit(which), wait_seconds(wait), standing(left) {}

  Limit limit;
  double wait_seconds;  // a guess for kConcurrency and kQueue
  Standing standing;
};

// One of a tenant's balances for the minute, on one replica.
struct MinuteUse {
  int64_t total = 0;  // that this process has charged
  double recent = 0;  // not yet refilled, with what it knows of other replicas
  int64_t limit = 0;  // 0 for none
};

// What a tenant does on one replica.
struct Activity {
  MinuteUse requests;
  MinuteUse tokens;
  int64_t open_requests = 0;
  int64_t unrecorded_tokens = 0;  // charged, but in no row yet
  int64_t tokens_today = 0;
};

using ActivityByTenant = std::map<std::string, Activity>;

// What a tenant does on all other replicas together.
struct Elsewhere {
  int64_t open_requests = 0;
  int64_t tokens_today = 0;
  double seconds_to_midnight = 0;  // after which those tokens no longer count
};

// Keeps what each tenant has spent. Limits come with each request, so a tenant's may change at any
// time and what it has spent stays. Thread-safe.
class Limiter {
  struct Account;

 public:
  // A request's hold on its tenant's limits, until it is destroyed.
  class Permit {
   public:
    // Takes one request and a place for each sequence, or throws a LimitReached and takes nothing.
    Permit(Limiter& limiter, const Tenant& tenant, int sequences);
    ~Permit();
    Permit(const Permit&) = delete;
    Permit& operator=(const Permit&) = delete;

    const Standing& standing() const { return standing_; }  // just after it was admitted

    // May overdraw the account: a request that was admitted finishes.
    void charge(int64_t tokens);

    void end_sequence();

   private:
    Limiter& limiter_;
    Account* account_ = nullptr;
    int sequences_;
    int64_t tokens_ = 0;
    Standing standing_;
  };

  // `spent_today` was spent before this process started. `queue_length` is for tenants that set
  // none.
  Limiter(int slots, const TokensByTenant& spent_today, WallClock clock,
          int64_t queue_length = RequestLimits().queue_length);

  // Throws what a Permit would, but takes nothing.
  void check(const Tenant& tenant, int sequences);

  // The rest is for replicas that share their limits.
  ActivityByTenant activity();
  void set_elsewhere(const Tenant& tenant, const Elsewhere& others);
  void forget_open_elsewhere();

  // Charges the minute's balances with what another replica has just spent.
  void charge_balances(const Tenant& tenant, int64_t requests, int64_t tokens);

  // Lowers the minute's balances to another replica's, as they were `age` seconds ago.
  void match_balances(const Tenant& tenant, const Activity& other, double age);

 private:
  struct Account {
    void advance(double now);
    void set_limits(const TenantLimits& fresh);
    Standing standing() const;
    double seconds_to_midnight() const;
    int64_t all_tokens_today() const { return tokens_today + tokens_elsewhere; }

    TenantLimits limits;  // as of the latest request
    double time = 0;
    double day = 0;  // since 1970; the latest that the clock has shown
    // What was spent and is not yet refilled. Any amount beyond the limit is an overdraft.
    double recent_requests = 0;
    double recent_tokens = 0;
    int64_t tokens_today = 0;
    int64_t open_requests = 0;
    int64_t open_sequences = 0;

    int64_t open_tokens = 0;  // of the open requests
    int64_t total_requests = 0;
    int64_t total_tokens = 0;
    int64_t open_elsewhere = 0;
    int64_t tokens_elsewhere = 0;
    double elsewhere_since = 0;  // when `tokens_elsewhere` was last set
    double elsewhere_until = 0;
  };

  Account& current_account(const Tenant& tenant);
  Account& checked_account(const Tenant& tenant, int sequences);

  const int slots_;
  const int64_t queue_length_;
  const WallClock clock_;
  std::mutex mutex_;
  std::map<std::string, Account> accounts_;  // never erased, so a tenant that returns finds its own
};

}  // namespace ternd
