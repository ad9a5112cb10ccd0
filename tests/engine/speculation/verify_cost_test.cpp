#include "engine/speculation/verify_cost.h"

#include <gtest/gtest.h>

#include "kernels/types.h"

namespace ternd {
namespace {

class VerifyCostTest : public testing::Test {
 protected:
  // Rows are paid for four at a time.
  static double ratio(int drafts) { return 0.4 + 0.6 * divide_up(drafts + 1, 4); }

  void run_steps(int steps, double plain_seconds) {
    for (int i = 0; i < steps; ++i) {
      const int drafts = cost.has_baseline(now) ? 1 + i % 8 : 0;
      cost.observe(drafts, plain_seconds * ratio(drafts), ++now);
    }
  }

  void expect_true_costs(double tolerance) {
    cost.estimate(1, now, costs);
    for (int drafts = 0; drafts <= 8; ++drafts) {
      EXPECT_NEAR(costs[drafts].expected / ratio(drafts), 1, tolerance) << drafts << " drafts";
    }
  }

  VerifyCost cost{31};
  std::vector<DraftCost> costs;
  int64_t now = 0;
};

TEST_F(VerifyCostTest, LearnsAStaircase) {
  run_steps(40, 0.05);
  expect_true_costs(0.04);
}

TEST_F(VerifyCostTest, FollowsTheMachinesSpeed) {
  run_steps(80, 0.05);
  run_steps(40, 0.15);
  expect_true_costs(0.05);
  EXPECT_NEAR(cost.plain_seconds(), 0.15, 0.01);
}

TEST_F(VerifyCostTest, ForgetsAStallInItsFirstSample) {
  run_steps(2, 0.05);
  cost.observe(3, 5.0, ++now);
  run_steps(16, 0.05);
  expect_true_costs(0.04);
}

TEST_F(VerifyCostTest, AllowsThatAnUnmeasuredRowCostsAsMuchAsAnyOther) {
  run_steps(2, 0.05);
  cost.observe(3, 0.05, ++now);
  cost.estimate(1, now, costs);
  ASSERT_EQ(costs.size(), 8);
  EXPECT_DOUBLE_EQ(costs[7].pessimistic, 2);
  EXPECT_LT(costs[7].optimistic, 1.1);
}

}  // namespace
}  // namespace ternd
