#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "kernels/reference/routing.h"
#include "tests/kernels/device.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::FloatEq;

TEST(Routing, WeightsTheLargestLogitsByTheirOwnSoftmax) {
  std::array<reference::ExpertChoice, 3> choices;
  reference::route(std::vector{-4.0F, 0.0F, std::log(2.0F), 0.0F, std::log(5.0F), 0.0F}, choices);
  EXPECT_THAT(choices, ElementsAre(FieldsAre(4, FloatEq(0.625)), FieldsAre(2, FloatEq(0.25)),
                                   FieldsAre(1, FloatEq(0.125))));
}

TEST(Routing, ChoosesDistinctExpertsEvenFromNan) {
  std::array<reference::ExpertChoice, 2> choices;
  reference::route(std::vector<float>(5, NAN), choices);
  EXPECT_THAT(choices, ElementsAre(FieldsAre(0, testing::_), FieldsAre(1, testing::_)));
}

class ExpertsTest : public testing::Test {
 protected:
  static constexpr int kCount = 6;
  static constexpr int kUsed = 2;
  static constexpr int kWidth = 256;
  static constexpr int kSize = 64;
  static constexpr int kTokens = 150;

  // One expert's part of a matrix, or all of it.
  Matrix matrix(WeightType type, int rows, int columns, std::optional<int> expert = {}) const {
    const auto bytes = random_rows(type, kCount * rows, columns);
    const size_t part = bytes.size() / kCount;
    return device_.matrix(type, expert ? std::span(bytes).subspan(*expert * part, part) : bytes,
                          columns);
  }

  Experts experts(std::optional<int> expert = {}) const {
    return {matrix(WeightType::kQ4_K, kSize, kWidth, expert),
            matrix(WeightType::kPQ2_0, kSize, kWidth, expert),
            matrix(WeightType::kQ5_0, kWidth, kSize, expert), kCount, kUsed};
  }

  std::vector<float> dense_output(int expert) const {
    const Experts one = experts(expert);
    const Rows hidden = device_.rows(kTokens, kSize);
    const Rows output = device_.rows(kTokens, kWidth);
    device_->multiply_gated({device_.rows(input_, kWidth)}, one.gate, one.up, Gating::kSilu, hidden,
                            {});
    device_->multiply({hidden}, std::array{Product{one.down, output}});
    return device_.read(output);
  }

  const Device device_{cpu::fastest_kernels(), 3};
  const std::vector<float> input_ = random_floats(kTokens * kWidth, 1);
};

TEST_F(ExpertsTest, AddEachTokensDenseOutputsInTheExpertsOrderAtAnyBatchSize) {
  // Expert 3 gets more tokens than one product takes, and expert 4 gets none.
  auto logits = random_floats(kTokens * kCount, 2);
  for (int row = 0; row < kTokens; ++row) {
    logits[row * kCount + 3] = 1.5;
    logits[row * kCount + 4] = -2;
  }
  auto expected = input_;
  for (int expert = 0; expert < kCount; ++expert) {
    const auto output = dense_output(expert);
    for (int row = 0; row < kTokens; ++row) {
      std::array<reference::ExpertChoice, kUsed> choices;
      reference::route(std::span(logits).subspan(row * kCount, kCount), choices);
      const auto& choice = choices[0].expert == expert ? choices[0] : choices[1];
      if (choice.expert != expert) continue;
      for (int k = row * kWidth; k < (row + 1) * kWidth; ++k)
        expected[k] += choice.weight * output[k];
    }
  }
  const Experts all = experts();
  for (const int batch : {kTokens, 10, 1}) {
    const Rows residual = device_.rows(input_, kWidth);
    const Rows router = device_.rows(logits, kCount);
    for (int first = 0; first < kTokens; first += batch) {
      const Rows rows = residual.slice(first, batch);
      device_->add_experts({rows}, all, router.slice(first, batch), rows);
    }
    EXPECT_TRUE(device_.read(residual) == expected) << batch;
  }
}

}  // namespace
}  // namespace ternd::test
