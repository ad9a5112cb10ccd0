#include "server/tenants/budget_clock.h"

#include <gtest/gtest.h>

#include <cmath>

namespace ternd {
namespace {

class SetClock : public testing::Test {
 protected:
  static constexpr double kStart = 20'000.5 * kSecondsPerDay;

  double after(double seconds) {
    system += seconds;
    steady += seconds;
    return clock.read().budget;
  }

  double system = kStart;
  double steady = 7;
  BudgetClock clock{kStart, [this] { return system; }, [this] { return steady; }};
};

TEST_F(SetClock, ARightClockIsFollowedExactly) {
  EXPECT_EQ(after(10), kStart + 10);
  EXPECT_EQ(after(3 * kSecondsPerDay), system);
}

TEST_F(SetClock, AJumpPassesNoTime) {
  for (const double jump : {13 * 3600.0, -9e8, 2e9, -3600.0}) {
    const double before = after(0);
    system += jump;
    EXPECT_NEAR(after(60), before + 60, 3.001);
  }
}

TEST_F(SetClock, TheMidnightsComeTogetherAgain) {
  system += 500 * kSecondsPerDay - 3600;
  const double budget = after(kSecondsPerDay);
  EXPECT_EQ(budget, kStart + kSecondsPerDay - 3600);
  EXPECT_EQ(std::fmod(system - budget, kSecondsPerDay), 0);
}

}  // namespace
}  // namespace ternd
