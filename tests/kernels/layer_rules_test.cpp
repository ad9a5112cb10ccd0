#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <string_view>

#include "kernels/checks/check.h"
#include "kernels/cpu/kernel_choice.h"
#include "tests/kernels/device.h"

namespace ternd::test {
namespace {

class LayerRulesTest : public testing::TestWithParam<const cpu::KernelSet*> {};

TEST_P(LayerRulesTest, PassTheChecks) {
  for (const std::string_view text : {"window", "sinks", "joined", "_shared", "of_512", "add_rows",
                                      "map_values", "angles", "gated_gelu", "gemma", "clamped"}) {
    const std::vector<checks::Check> checks = checks::all_checks(checks::Depth::kThorough, text);
    EXPECT_FALSE(checks.empty()) << text;
    for (const checks::Check& check : checks) {
      if (check.name.starts_with("product_")) continue;
      EXPECT_NO_THROW(check.run(*cpu::make_backend(*GetParam(), 2))) << check.name;
    }
  }
}

// With zero matrices, one expert gives its biases alone to the gating, and an identity gives that
// back. The expected values are g / (1 + exp(-1.702 g)) * (u + 1), worked by hand.
TEST_P(LayerRulesTest, ClampedExpertsLimitTheGateAboveAndTheOtherOnBothSides) {
  constexpr int kWidth = 16;
  std::vector<float> gates{1, 20, -20, 2, 2};
  std::vector<float> ups{0.5F, 0, 0, 20, -20};
  std::vector<float> wanted{1.268694F, 6.999953F, 0, 15.485269F, -11.613952F};
  for (auto* values : {&gates, &ups, &wanted}) values->resize(kWidth);
  for (float& value : wanted) value = (value + 3) * 0.5F;
  const Device device(*GetParam(), 1);
  std::vector<float> weights(kWidth * kWidth);
  const auto matrix = [&] {
    const auto bytes = std::as_bytes(std::span(weights));
    return device.matrix(WeightType::kF32, std::vector(bytes.begin(), bytes.end()), kWidth);
  };
  const Matrix zeros = matrix();
  for (int k = 0; k < kWidth; ++k) weights[k * kWidth + k] = 1;
  const Experts experts{zeros,
                        zeros,
                        matrix(),
                        1,
                        1,
                        Gating::kClamped,
                        device.vector(gates),
                        device.vector(ups),
                        device.vector(std::vector<float>(kWidth, 3)),
                        device.vector(std::array{0.5F})};
  const Rows rows = device.rows(std::vector<float>(kWidth), kWidth);
  device->add_experts({rows}, experts, device.rows(std::array{0.0F}, 1), rows);
  EXPECT_THAT(device.read(rows), testing::Pointwise(testing::FloatNear(1e-5F), wanted));
}

INSTANTIATE_TEST_SUITE_P(Kernels, LayerRulesTest, testing::ValuesIn(cpu::usable_kernels()),
                         [](const auto& test) {
                           std::string name = test.param->name;
                           std::erase(name, '-');
                           return name;
                         });

}  // namespace
}  // namespace ternd::test
