#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <numeric>

#include "tests/kernels/device.h"

namespace ternd::test {
namespace {

using testing::ElementsAre;

// The expected figures are the format's published test vectors.
class HadamardTest : public testing::TestWithParam<const cpu::KernelSet*> {
 protected:
  Matrix float_matrix(const std::vector<float>& values, int columns, const Hadamard& basis) const {
    Matrix matrix = device_.matrix(WeightType::kF32, std::as_bytes(std::span(values)), columns);
    matrix.basis = basis;
    return matrix;
  }

  // What a matrix in this basis is multiplied by, seen through one that picks out `indices`.
  std::vector<float> seen(const std::vector<float>& input, const Hadamard& basis,
                          const std::vector<int>& indices) const {
    const auto columns = static_cast<int>(input.size());
    std::vector<float> picks(indices.size() * columns);
    for (size_t row = 0; row < indices.size(); ++row) picks[row * columns + indices[row]] = 1;
    const Rows output = device_.rows(1, static_cast<int>(indices.size()));
    device_->multiply({device_.rows(input, columns)},
                      std::array{Product{float_matrix(picks, columns, basis), output}});
    return device_.read(output);
  }

  const Device device_{*GetParam(), 1};
  const std::vector<float> short_input_{1, 2, 3, 5, 8, 13, 21, 34};
  const Hadamard short_basis_{device_.vector(std::vector<float>{1, -1, -1, 1, 1, 1, -1, 1}), 4};
};

TEST_P(HadamardTest, AProductAppliesTheSignsAndThenTheTransform) {
  EXPECT_THAT(seen(short_input_, short_basis_, {0, 1, 2, 3, 4, 5, 6, 7}),
              ElementsAre(0.5, -2.5, -1.5, 5.5, 17, -30, 4, 25));
}

TEST_P(HadamardTest, AnEmbeddingAppliesTheTransformAndThenTheSigns) {
  const Batch batch{.tokens = {0}};
  const Rows output = device_.rows(1, 8);
  device_->begin_step(batch);
  device_->embed(float_matrix(short_input_, 8, short_basis_), output);
  EXPECT_THAT(device_.read(output), ElementsAre(5.5, 1.5, 2.5, 0.5, 38, -9, 17, 4));
}

TEST_P(HadamardTest, TransformsBlocksOf1024) {
  std::vector<float> input(2048);
  std::vector<float> signs(2048);
  for (int i = 0; i < 2048; ++i) {
    input[i] = static_cast<float>(7 * i % 11 - 5);
    signs[i] = (i * i + i / 7) % 3 == 0 ? -1 : 1;
  }
  EXPECT_THAT(seen(input, {device_.vector(signs), 1024}, {0, 1, 2, 513, 1023, 1024, 1025, 2047}),
              ElementsAre(-0.40625, -0.53125, -0.84375, -0.71875, 6.40625, 0.125, -1.125, -0.5));
}

TEST_P(HadamardTest, ValueHeadsGoFromTiledToGroupedOrder) {
  std::vector<float> heads(48);
  std::iota(heads.begin(), heads.end(), 0.0F);
  const Hadamard basis{device_.vector(std::vector<float>(48, 1)), 1, 16, 48};
  EXPECT_THAT(seen(heads, basis, {0, 1, 2, 3, 4, 5, 47}), ElementsAre(0, 16, 32, 1, 17, 33, 47));
}

INSTANTIATE_TEST_SUITE_P(Kernels, HadamardTest,
                         testing::Values(&cpu::reference_kernels(), &cpu::fastest_kernels()),
                         [](const auto& test) {
                           return test.index == 0 ? "Reference" : "Fastest";
                         });

TEST(Hadamard, FastKernelsGiveTheReferencesBits) {
  for (const int block : {2, 8, 32, 512}) {
    auto fast = random_floats(1024, block);
    auto expected = fast;
    cpu::fastest_kernels().hadamard(fast.data(), 1024, block);
    cpu::reference_kernels().hadamard(expected.data(), 1024, block);
    EXPECT_EQ(fast, expected) << block;
  }
}

}  // namespace
}  // namespace ternd::test
