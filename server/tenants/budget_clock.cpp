#include "server/tenants/budget_clock.h"

#include <algorithm>
#include <cmath>

namespace ternd {
namespace {

constexpr double kLargestDrift = 0.05;  // seconds in a second

}  // namespace

BudgetClock::BudgetClock(double start, WallClock system, WallClock steady)
    : system_(std::move(system)), steady_(std::move(steady)), read_at_(steady_()), time_(start) {}

BudgetClock::Reading BudgetClock::read() {
  const std::lock_guard lock(mutex_);
  const double system = system_();
  const double steady = steady_();
  const double elapsed = steady - read_at_;
  read_at_ = steady;
  time_ += elapsed;
  const double most = kLargestDrift * std::abs(elapsed);
  time_ += std::clamp(std::remainder(system - time_, kSecondsPerDay), -most, most);
  return {system, time_};
}

}  // namespace ternd
