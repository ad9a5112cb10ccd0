#include "kernels/reference/turbo_codec.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "kernels/kv_layout.h"

namespace ternd::turbo {
namespace {

using testing::FloatNear;
using testing::Pointwise;

// |head - decoded|^2 / |head|^2, by way of a tile.
double distortion(int bits, const HeadRotation& rotation, const std::vector<float>& head) {
  std::vector<float> rotated = head;
  rotation.apply(rotated.data());
  std::vector<uint8_t> codes(head.size());
  std::vector<std::byte> strip(strip_bytes(bits, rotation.head_size()));
  write_token(Side::kKeys, bits, codes, encode(bits, rotated, codes.data()), 5, strip.data());

  std::vector<int> levels(head.size());
  const float factor = read_token(Side::kKeys, bits, strip.data(), 5, levels);
  for (size_t k = 0; k < head.size(); ++k) rotated[k] = factor * static_cast<float>(levels[k]);
  rotation.undo(rotated.data());
  double error = 0;
  for (size_t k = 0; k < head.size(); ++k) error += std::pow(head[k] - rotated[k], 2);
  return error / std::inner_product(head.begin(), head.end(), head.begin(), 0.0);
}

double mean_distortion(int bits, int head_size, float deviation = 1) {
  const int heads = 128'000 / head_size;
  const HeadRotation rotation(head_size);
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> head(head_size);
  double sum = 0;
  for (int i = 0; i < heads; ++i) {
    for (float& value : head) value = normal(random);
    sum += distortion(bits, rotation, head);
  }
  return sum / heads;
}

// The figures are those of Lloyd-Max levels in floating point, with the length restored.
TEST(TurboCodec, DistortionIsThatOfTheBestScalarQuantizer) {
  const struct {
    int bits, head_size;
    double expected;
  } cases[] = {{2, 128, 0.1187}, {3, 128, 0.0338}, {4, 128, 0.0092}, {3, 64, 0.0329},
               {3, 80, 0.0333},  {3, 96, 0.0336},  {3, 256, 0.0343}};
  for (const auto& one : cases) {
    EXPECT_NEAR(mean_distortion(one.bits, one.head_size), one.expected, 0.03 * one.expected)
        << one.bits << " bits, head size " << one.head_size;
  }
}

TEST(TurboCodec, SmallAndLargeHeadsAreCodedAsWell) {
  EXPECT_NEAR(mean_distortion(3, 128, 1e-5F), 0.0338, 0.001);
  EXPECT_NEAR(mean_distortion(3, 128, 1e4F), 0.0338, 0.001);
}

// A Hadamard matrix without the signs would put all of it into one value, for an error of 0.77.
TEST(TurboCodec, AConstantHeadIsSpreadOut) {
  for (const int size : {64, 80, 96, 128, 256}) {
    EXPECT_LT(distortion(3, HeadRotation(size), std::vector<float>(size, 1)), 0.06) << size;
  }
}

TEST(TurboCodec, ZerosDecodeToZeros) {
  std::vector<uint8_t> codes(64);
  EXPECT_EQ(encode(3, std::vector<float>(64), codes.data()), 0);
}

TEST(TurboCodec, PagesAreNotPadded) {
  const auto token_bytes = [](CacheType type, int size) {
    return KvLayout{1, size, type, type}.key_bytes() / kPageTokens;
  };
  EXPECT_EQ(token_bytes(CacheType::kTurbo2, 128), 34);
  EXPECT_EQ(token_bytes(CacheType::kTurbo4, 128), 66);
  EXPECT_EQ(token_bytes(CacheType::kTurbo3, 64), 26);
  EXPECT_EQ(token_bytes(CacheType::kTurbo3, 80), 32);
  EXPECT_EQ(token_bytes(CacheType::kTurbo3, 96), 38);
  EXPECT_EQ(token_bytes(CacheType::kTurbo3, 128), 50);
  EXPECT_EQ(token_bytes(CacheType::kTurbo3, 256), 98);
}

TEST(HeadRotation, SpreadsEachChannelEvenlyAndIsUndone) {
  for (int size = kHeadSizeMultiple; size <= kMaxHeadSize; size += kHeadSizeMultiple) {
    if (!is_head_size(size)) continue;
    ASSERT_EQ(HeadRotation::exists(size), size != 112) << size;
    if (size == 112) continue;
    const HeadRotation rotation(size);
    for (const int channel : {0, 7, size - 1}) {
      std::vector<float> unit(size);
      unit[channel] = 1;
      std::vector<float> head = unit;
      rotation.apply(head.data());
      for (const float value : head) ASSERT_NEAR(std::abs(value), 1 / std::sqrt(size), 1e-6);
      rotation.undo(head.data());
      EXPECT_THAT(head, Pointwise(FloatNear(1e-5F), unit)) << size;
    }
  }
}

}  // namespace
}  // namespace ternd::turbo
