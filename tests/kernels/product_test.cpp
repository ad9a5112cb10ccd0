#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>

#include "kernels/cpu/kernel_choice.h"
#include "kernels/reference/blocks.h"
#include "tests/kernels/device.h"

namespace ternd::test {
namespace {

using cpu::fastest_kernels;
using cpu::reference_kernels;
using testing::FloatNear;
using testing::Pointwise;

class ProductTest : public testing::TestWithParam<WeightFormat> {
 protected:
  static constexpr int kRows = 37;  // two panels and a part of one

  WeightType type() const { return GetParam().type; }

  // Two chunks, and a part of one where the format allows it.
  int columns() const { return round_up(547, GetParam().block_weights); }

  std::vector<float> product(const Device& device, std::span<const std::byte> weights,
                             std::span<const float> input) const {
    const Matrix matrix = device.matrix(type(), weights, columns());
    const Rows from = device.rows(input, columns());
    const Rows to = device.rows(from.count, matrix.rows);
    device->multiply({from}, std::array{Product{matrix, to}});
    return device.read(to);
  }

  std::vector<float> plain_weights(std::span<const std::byte> weights) const {
    std::vector<float> plain(size_t{kRows} * columns());
    reference::dequantize(type(), weights.data(), plain);
    return plain;
  }

  const Device reference_{reference_kernels(), 1};
  const Device fastest_{fastest_kernels(), 3};
};

TEST_P(ProductTest, ReferenceIsWithinActivationRoundingOfTheExactProduct) {
  const auto weights = random_rows(type(), kRows, columns());
  const auto plain = plain_weights(weights);
  const auto input = random_floats(columns(), 1);
  const auto result = product(reference_, weights, input);
  for (int row = 0; row < kRows; ++row) {
    double exact = 0;
    double squares = 0;
    for (int k = 0; k < columns(); ++k) {
      const double weight = plain[row * columns() + k];
      exact += weight * input[k];
      squares += weight * weight;
    }
    // Five standard deviations of errors that are uniform over a step of 1/127.
    const double relative = GetParam().is_quantized() ? 5 / (127 * std::sqrt(12.0)) : 1e-5;
    EXPECT_NEAR(result[row], exact, relative * std::sqrt(squares));
  }
}

TEST_P(ProductTest, FastKernelsGiveTheReferencesBitsAtEveryBatchSize) {
  constexpr int kMostTokens = 135;
  const auto weights = random_rows(type(), kRows, columns());
  auto input = random_floats(static_cast<size_t>(columns()) * kMostTokens, 2);
  std::fill_n(input.begin() + columns(), 256, 0.0F);
  const auto expected = product(reference_, weights, input);
  for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 19, 24, 25, 64, kMostTokens}) {
    const std::vector<float> leading(expected.begin(), expected.begin() + tokens * kRows);
    EXPECT_EQ(product(fastest_, weights, std::span(input).first(tokens * columns())), leading)
        << tokens << " tokens";
  }
}

TEST_P(ProductTest, ExtremeCodesDoNotOverflow) {
  std::vector<float> input(size_t{9} * columns(), 1);
  std::fill_n(input.begin() + columns(), 2 * columns(), -1.0F);
  for (const int byte : {0x00, 0xff, 0x80, 0x7f, 0x77}) {
    const auto weights = make_rows(type(), kRows, columns(), [&] { return byte; });
    for (const int tokens : {1, 2, 5, 9}) {
      const auto rows = std::span(input).first(tokens * columns());
      EXPECT_EQ(product(fastest_, weights, rows), product(reference_, weights, rows)) << byte;
    }
  }
}

TEST_P(ProductTest, EmbeddingReadsBackEveryRow) {
  const auto weights = random_rows(type(), kRows, columns());
  Batch batch;
  for (Token token = 0; token < kRows; ++token) batch.tokens.push_back(token);
  for (const Device* device : {&reference_, &fastest_}) {
    const Rows output = device->rows(kRows, columns());
    (*device)->begin_step(batch);
    (*device)->embed(device->matrix(type(), weights, columns()), output);
    EXPECT_EQ(device->read(output), plain_weights(weights));
  }
}

class CompactProductTest : public ProductTest {};

TEST_P(CompactProductTest, EverySetGivesTheSameBitsAsUnpacked) {
  constexpr int kManyRows = 1000 + kRows;  // enough to use every entry of a codebook
  const auto weights = random_rows(type(), kManyRows, columns());
  std::vector<float> plain(size_t{kManyRows} * columns());
  reference::dequantize(type(), weights.data(), plain);
  Batch batch;
  for (Token token = 0; token < kManyRows; ++token) batch.tokens.push_back(token);
  const auto few_rows = std::span(weights).first(kRows * GetParam().row_bytes(columns()));
  const auto input = random_floats(size_t{40} * columns(), 2);
  const auto expected = product(reference_, few_rows, input);
  for (const cpu::KernelSet* kernels : cpu::usable_kernels()) {
    const Device device(*kernels, 2);
    device->keep_weights_compact();
    const Matrix table = device.matrix(type(), weights, columns());
    ASSERT_TRUE(table.is_compact);
    const Rows output = device.rows(kManyRows, columns());
    device->begin_step(batch);
    device->embed(table, output);
    EXPECT_TRUE(device.read(output) == plain) << kernels->name;
    for (const int tokens : {1, 7, 40}) {
      EXPECT_EQ(product(device, few_rows, std::span(input).first(tokens * columns())),
                std::vector(expected.begin(), expected.begin() + tokens * kRows))
          << kernels->name << ", " << tokens << " tokens";
    }
  }
}

std::vector<WeightFormat> compact_formats() {
  std::vector<WeightFormat> formats;
  std::ranges::copy_if(kWeightFormats, std::back_inserter(formats),
                       [](const WeightFormat& format) { return format.compact.exists(); });
  return formats;
}

INSTANTIATE_TEST_SUITE_P(Types, CompactProductTest, testing::ValuesIn(compact_formats()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST_P(ProductTest, WeightsAreFiniteExactlyWhenTheirValuesAre) {
  const auto sound = random_rows(type(), 2, GetParam().block_weights);
  std::vector<float> values(size_t{2} * GetParam().block_weights);
  int damaged = 0;
  const size_t run = type() == WeightType::kIQ1_M ? 4 : 2;  // its exponent is in two half-words
  for (size_t at = 0; at + run <= sound.size(); at += run) {
    auto bytes = sound;
    std::fill_n(&bytes[at], run, std::byte{0xff});
    reference::dequantize(type(), bytes.data(), values);
    const bool finite =
        std::all_of(values.begin(), values.end(), [](float x) { return std::isfinite(x); });
    EXPECT_EQ(reference::is_finite(type(), bytes), finite) << at;
    damaged += finite ? 0 : 1;
  }
  EXPECT_EQ(damaged, GetParam().has_min ? 4 : 2);
}

INSTANTIATE_TEST_SUITE_P(Types, ProductTest, testing::ValuesIn(kWeightFormats),
                         [](const auto& test) { return std::string(test.param.name); });

constexpr int kWidth = 256;
constexpr int kTokens = 5;

std::vector<float> alone(WeightType type, int rows, std::span<const float> input) {
  const Device device(reference_kernels(), 1);
  const Rows output = device.rows(kTokens, rows);
  const Matrix matrix = device.matrix(type, random_rows(type, rows, kWidth), kWidth);
  device->multiply({device.rows(input, kWidth)}, std::array{Product{matrix, output}});
  return device.read(output);
}

TEST(FusedProducts, MixedTypesShareAnInputAndApplyBiasAndAccumulation) {
  const Device device(fastest_kernels(), 2);
  const auto matrix = [&](WeightType type, int rows) {
    return device.matrix(type, random_rows(type, rows, kWidth), kWidth);
  };
  const auto input = random_floats(kTokens * kWidth, 3);
  const auto bias = random_floats(20, 4);
  const auto before = random_floats(kTokens * 33, 5);
  const Rows biased = device.rows(kTokens, 20);
  const Rows plain = device.rows(kTokens, 48);
  const Rows accumulated = device.rows(before, 33);
  device->multiply({device.rows(input, kWidth)},
                   std::array{Product{matrix(WeightType::kQ4_K, 20), biased, device.vector(bias)},
                              Product{matrix(WeightType::kQ8_0, 48), plain},
                              Product{matrix(WeightType::kQ4_K, 33), accumulated, {}, true}});

  auto expected = alone(WeightType::kQ4_K, 20, input);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] += bias[i % 20];
  EXPECT_EQ(device.read(biased), expected);
  EXPECT_EQ(device.read(plain), alone(WeightType::kQ8_0, 48, input));
  expected = alone(WeightType::kQ4_K, 33, input);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] += before[i];
  EXPECT_EQ(device.read(accumulated), expected);
}

TEST(FusedProducts, GatedProductNormalisesAndAppliesSilu) {
  constexpr int kRows = 40;
  const auto input = random_floats(kTokens * kWidth, 6, 3);
  const auto norm = random_floats(kWidth, 7, 40);
  std::vector<float> normalised(input.size());
  for (size_t first = 0; first < input.size(); first += kWidth) {
    double squares = 0;
    for (int k = 0; k < kWidth; ++k) squares += double{input[first + k]} * input[first + k];
    for (int k = 0; k < kWidth; ++k) {
      normalised[first + k] =
          static_cast<float>(norm[k] * input[first + k] / std::sqrt(squares / kWidth + 0.5));
    }
  }
  auto expected = alone(WeightType::kF16, kRows, normalised);
  const auto up = alone(WeightType::kF32, kRows, normalised);
  for (size_t i = 0; i < expected.size(); ++i) expected[i] *= up[i] / (1 + std::exp(-expected[i]));

  for (const cpu::KernelSet* kernels : {&reference_kernels(), &fastest_kernels()}) {
    const Device device(*kernels, 2);
    const auto matrix = [&](WeightType type) {
      return device.matrix(type, random_rows(type, kRows, kWidth), kWidth);
    };
    const Rows output = device.rows(kTokens, kRows);
    device->multiply_gated({device.rows(input, kWidth), Norm{device.vector(norm), 0.5}},
                           matrix(WeightType::kF16), matrix(WeightType::kF32), Gating::kSilu,
                           output, {});
    EXPECT_THAT(device.read(output), Pointwise(FloatNear(1e-4F), expected)) << kernels->name;
  }
}

// From four tokens on, some sets take the gate's panels in pairs, and from 25 on the other's too.
TEST(FusedProducts, GatedProductGivesEachTokenItsBitsAlone) {
  constexpr int kRows = 40;
  const Device device(fastest_kernels(), 2);
  const auto matrix = [&](WeightType type) {
    return device.matrix(type, random_rows(type, kRows, kWidth), kWidth);
  };
  const Matrix gate = matrix(WeightType::kPQ2_0);
  const Matrix up = matrix(WeightType::kQ4_K);
  for (const int tokens : {5, 29}) {
    const Rows input = device.rows(random_floats(size_t{kWidth} * tokens, 8), kWidth);
    const Rows together = device.rows(tokens, kRows);
    const Rows apart = device.rows(tokens, kRows);
    device->multiply_gated({input}, gate, up, Gating::kSilu, together, {});
    for (int i = 0; i < tokens; ++i) {
      device->multiply_gated({input.slice(i, 1)}, gate, up, Gating::kSilu, apart.slice(i, 1), {});
    }
    EXPECT_EQ(device.read(together), device.read(apart)) << tokens << " tokens";
  }
}

TEST(FusedProducts, SiluHoldsOverItsWholeRange) {
  std::vector<float> gate(4096);
  for (size_t i = 0; i < gate.size(); ++i) gate[i] = (static_cast<float>(i) - 2048) / 13;
  const std::vector<float> inputs = gate;
  const std::vector<float> ones(gate.size(), 1);
  fastest_kernels().gate_with_silu(gate.data(), ones.data(), static_cast<int>(gate.size()));
  for (size_t i = 0; i < gate.size(); ++i) {
    const double exact = inputs[i] / (1 + std::exp(-double{inputs[i]}));
    EXPECT_NEAR(gate[i], exact, 5e-7 * std::abs(exact) + 1e-30) << inputs[i];
  }
}

}  // namespace
}  // namespace ternd::test
