#include "server/tenants/budget_clock.h"

#include <algorithm>
#include <cmath>
#include <ctime>

namespace ternd {
namespace {

constexpr double kLargestDrift = 0.05;  // seconds in a second

}  // namespace

double seconds_since_boot() {
  timespec time{};
  clock_gettime(CLOCK_BOOTTIME, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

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
