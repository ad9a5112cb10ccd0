#include <gtest/gtest.h>

#include <array>

#include "kernels/cpu/kernel_choice.h"
#include "kernels/cpu/table_products.h"
#include "tests/kernels/device.h"

namespace ternd::test {
namespace {

// These use the last set that has tables. It is AVX2, which takes them for the most batch sizes.
class TableProductTest : public testing::TestWithParam<WeightType> {
 protected:
  static constexpr int kColumns = 384;
  static constexpr int kRows = 1189;  // more than one band, and the last panel is not full

  void SetUp() override {
    for (const cpu::KernelSet* kernels : cpu::usable_kernels()) {
      if (kernels->matrix(GetParam()).tables.multiply != nullptr) kernels_ = kernels;
    }
    if (kernels_ == nullptr) GTEST_SKIP() << "no kernel set of this processor has tables";
  }

  // Without the fourth code of two bits, which needs larger tables.
  static std::vector<std::byte> ternary_rows() {
    std::minstd_rand random(1);
    return make_rows(GetParam(), kRows, kColumns, [&] {
      const auto digits = random() >> 4;
      return digits % 3 | digits / 3 % 3 << 2 | digits / 9 % 3 << 4 | digits / 27 % 3 << 6;
    });
  }

  bool takes(int threads, int tokens) const {
    cpu::ThreadPool pool(threads);
    const Matrix shape{.type = GetParam(), .rows = kRows, .columns = kColumns};
    return cpu::TableProducts(*kernels_, pool).is_quicker(shape, tokens);
  }

  static std::vector<float> product(const cpu::KernelSet& kernels, int threads,
                                    std::span<const std::byte> weights,
                                    std::span<const float> input) {
    const Device device(kernels, threads);
    const Rows from = device.rows(input, kColumns);
    const Rows to = device.rows(from.count, kRows);
    device->multiply({from}, std::array{Product{device.matrix(GetParam(), weights, kColumns), to}});
    return device.read(to);
  }

  const cpu::KernelSet* kernels_ = nullptr;
};

TEST_P(TableProductTest, GivesTheReferencesBitsOnAnyTokensAndThreads) {
  constexpr int kMostTokens = 150;
  auto weights = ternary_rows();
  weights[weights.size() / 2 + 5] |= std::byte{0x30};  // one block of one band has a fourth code
  auto input = random_floats(size_t{kColumns} * kMostTokens, 2);
  std::fill_n(input.begin() + kColumns, 256, 0.0F);
  const auto expected = product(cpu::reference_kernels(), 2, weights, input);
  for (const auto& [threads, tokens] :
       {std::pair{1, 13}, {2, 16}, {3, 27}, {5, 65}, {1, 128}, {2, kMostTokens}}) {
    ASSERT_TRUE(takes(threads, tokens)) << tokens << " tokens";
    const std::vector<float> leading(expected.begin(), expected.begin() + tokens * kRows);
    EXPECT_EQ(product(*kernels_, threads, weights, std::span(input).first(tokens * kColumns)),
              leading)
        << tokens << " tokens";
  }
}

TEST_P(TableProductTest, ExtremeCodesDoNotOverflow) {
  std::vector<float> input(size_t{16} * kColumns, 1);
  std::fill_n(input.begin() + kColumns, 2 * kColumns, -1.0F);
  ASSERT_TRUE(takes(1, 16));
  for (const int byte : {0x00, 0xaa, 0xff}) {
    const auto weights = make_rows(GetParam(), kRows, kColumns, [&] { return byte; });
    EXPECT_EQ(product(*kernels_, 1, weights, input),
              product(cpu::reference_kernels(), 2, weights, input))
        << byte;
  }
}

// A single token is always multiplied, never looked up.
TEST_P(TableProductTest, FusedProductsGiveEachTokenItsBitsAlone) {
  constexpr int kBatch = 30;
  ASSERT_TRUE(takes(2, kBatch));
  const Device device(*kernels_, 2);
  const Matrix gate = device.matrix(GetParam(), ternary_rows(), kColumns);
  const Matrix up = device.matrix(GetParam(), random_rows(GetParam(), kRows, kColumns), kColumns);
  const Matrix small =
      device.matrix(WeightType::kQ8_0, random_rows(WeightType::kQ8_0, 20, kColumns), kColumns);
  const Buffer bias = device.vector(random_floats(kRows, 3));
  const Norm norm{device.vector(random_floats(kColumns, 4)), 0.5};
  const Rows input = device.rows(random_floats(size_t{kColumns} * kBatch, 5), kColumns);
  const auto results = [&](int tokens) {
    const Rows gated = device.rows(kBatch, kRows);
    const Rows biased = device.rows(kBatch, kRows);
    const Rows narrow = device.rows(kBatch, small.rows);
    for (int first = 0; first < kBatch; first += tokens) {
      const ProductInput some{input.slice(first, tokens), norm};
      device->multiply_gated(some, gate, up, Gating::kSilu, gated.slice(first, tokens), {});
      device->multiply(some, std::array{Product{gate, biased.slice(first, tokens), bias},
                                        Product{small, narrow.slice(first, tokens)},
                                        Product{up, gated.slice(first, tokens), {}, true}});
    }
    return std::array{device.read(gated), device.read(biased), device.read(narrow)};
  };
  EXPECT_EQ(results(kBatch), results(1));
}

INSTANTIATE_TEST_SUITE_P(Types, TableProductTest,
                         testing::Values(WeightType::kPQ2_0, WeightType::kPTQ1_0, WeightType::kQ2_0,
                                         WeightType::kQ1_0),
                         [](const auto& test) {
                           return std::string(weight_format(test.param).name);
                         });

}  // namespace
}  // namespace ternd::test
