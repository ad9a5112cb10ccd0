#include "engine/sequence/step_cost.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace ternd {
namespace {

StepWork chunk(int rows, Position first) {
  StepWork work;
  for (int i = 0; i < rows; ++i) work.add_row(first + i, i == 0, i == rows - 1);
  return work;
}

double true_seconds(const StepWork& work) {
  return std::max(0.06, 0.015 * work.rows) + 3e-6 * static_cast<double>(work.attended_pairs);
}

class StepCostTest : public testing::Test {
 protected:
  void observe(int rows, Position first, double factor = 1) {
    const double noise = 0.8 + 0.4 * static_cast<double>(random_() % 1000) / 1000;
    const StepWork work = chunk(rows, first);
    model.observe(work, true_seconds(work) * noise * factor);
    model.fit();
  }

  void observe_a_conversation() {
    for (Position first = 0; first < 6400; first += 64) observe(64, first);
    for (int i = 0; i < 60; ++i) observe(1 << (i % 3), 100);
  }

  double ratio(int rows, Position first) const {
    return model.predict(chunk(rows, first)) / true_seconds(chunk(rows, first));
  }

  StepCostModel model;

 private:
  std::mt19937 random_{1};
};

TEST_F(StepCostTest, PredictsSizesAndDepthsThatItHasNotSeen) {
  observe_a_conversation();
  EXPECT_NEAR(ratio(1, 100), 1, 0.15);
  EXPECT_NEAR(ratio(12, 3000), 1, 0.2);
  EXPECT_NEAR(ratio(128, 1000), 1, 0.2);
}

TEST_F(StepCostTest, AStallHardlyCounts) {
  observe_a_conversation();
  const double before = ratio(4, 100);
  observe(4, 100, 100);
  EXPECT_NEAR(ratio(4, 100), before, 0.05);
}

TEST_F(StepCostTest, RecoversFromAStalledFirstStep) {
  observe(64, 0, 100);
  for (int i = 0; i < 20; ++i) observe(1 << (i % 3), 100);
  EXPECT_LT(ratio(8, 100), 1.2);
}

TEST_F(StepCostTest, RemembersPromptsThroughLongDecoding) {
  observe_a_conversation();
  for (int i = 0; i < 2000; ++i) observe(1, 100);
  EXPECT_NEAR(ratio(64, 5000), 1, 0.2);
}

TEST_F(StepCostTest, FollowsAChangeOfSpeed) {
  observe_a_conversation();
  for (int i = 0; i < 60; ++i) observe(8, 100, 2);
  EXPECT_NEAR(ratio(8, 100), 2, 0.6);
}

}  // namespace
}  // namespace ternd
