#pragma once

#include <mutex>

#include "server/base/process.h"
#include "server/tenants/limiter.h"

namespace ternd {

// The time by which limits are renewed. It never jumps: when the system's clock does, it runs a
// little fast or slow until the two have their midnights together again. Thread-safe.
class BudgetClock {
 public:
  // Both times are in seconds since 1970.
  struct Reading {
    double system = 0;
    double budget = 0;
  };

  BudgetClock(double start, WallClock system, WallClock steady = seconds_since_boot);

  Reading read();

 private:
  const WallClock system_;
  const WallClock steady_;
  std::mutex mutex_;
  double read_at_;  // by `steady_`
  double time_;
};

}  // namespace ternd
