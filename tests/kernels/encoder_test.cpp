#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "kernels/checks/check.h"
#include "kernels/cpu/kernel_choice.h"
#include "tests/kernels/device.h"

namespace ternd::test {
namespace {

class EncoderKernelsTest : public testing::TestWithParam<const cpu::KernelSet*> {};

TEST_P(EncoderKernelsTest, PassTheChecks) {
  for (const checks::Check& check : checks::encoder_checks()) {
    EXPECT_NO_THROW(check.run(*cpu::make_backend(*GetParam(), 3))) << check.name;
  }
}

// The expected values are x times the standard normal distribution function, from its tables.
TEST_P(EncoderKernelsTest, GeluIsTheExactOne) {
  std::vector<float> inputs{-100, -3, -2, -1, -0.5F, 0, 0.5F, 1, 2, 3, 100};
  std::vector<float> wanted{0,          -0.0040497F, -0.0455003F, -0.1586553F, -0.1542688F, 0,
                            0.3457312F, 0.8413447F,  1.9544997F,  2.9959503F,  100};
  inputs.resize(16);
  wanted.resize(16);
  const Device device(*GetParam(), 1);
  const Matrix zeros = device.matrix(WeightType::kF32, std::vector<std::byte>(16 * 4), 1);
  const Rows output = device.rows(1, 16);
  device->multiply_and_activate(device.rows(std::array{0.0F}, 1),
                                {zeros, output, device.vector(inputs)}, Activation::kGelu);
  EXPECT_THAT(device.read(output), testing::Pointwise(testing::FloatNear(1e-6F), wanted));
}

// 0 to 15 have a mean of 7.5 and a variance of 21.25.
TEST_P(EncoderKernelsTest, LayerNormCentresScalesAndShifts) {
  std::vector<float> values(16);
  std::iota(values.begin(), values.end(), 0.0F);
  const Device device(*GetParam(), 1);
  const Rows row = device.rows(values, 16);
  device->normalise(row, {device.vector(std::vector<float>(16, 2)),
                          device.vector(std::vector<float>(16, 1)), 3.75F});
  for (float& value : values) value = 2 * (value - 7.5F) / 5 + 1;
  EXPECT_THAT(device.read(row), testing::Pointwise(testing::FloatNear(1e-6F), values));
}

INSTANTIATE_TEST_SUITE_P(Kernels, EncoderKernelsTest, testing::ValuesIn(cpu::usable_kernels()),
                         [](const auto& test) {
                           std::string name = test.param->name;
                           std::erase(name, '-');
                           return name;
                         });

}  // namespace
}  // namespace ternd::test
