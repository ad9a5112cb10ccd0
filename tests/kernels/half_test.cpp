#include "kernels/half.h"

#include <gtest/gtest.h>

#include <cmath>

namespace ternd {
namespace {

constexpr Half kHalfInfinity = 0x7c00;

TEST(Half, EveryFiniteValueFollowsTheStandardsFormulaAndRoundTrips) {
  for (Half half = 0; half < kHalfInfinity; ++half) {
    const int exponent = half >> 10;
    const int fraction = half & 1023;
    const double value =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(half_to_float(half), value);
    ASSERT_EQ(float_to_half(-half_to_float(half)), half | 0x8000);
  }
}

TEST(Half, RoundsToNearestWithTiesToEven) {
  for (Half half = 0; half + 1 < kHalfInfinity; ++half) {
    const float tie = (half_to_float(half) + half_to_float(half + 1)) / 2;
    ASSERT_EQ(float_to_half(tie), half + half % 2);
    ASSERT_EQ(float_to_half(std::nextafter(tie, 0.0F)), half);
    ASSERT_EQ(float_to_half(std::nextafter(tie, INFINITY)), half + 1);
  }
}

TEST(Half, KeepsInfinityAndNan) {
  EXPECT_EQ(float_to_half(65519.9F), kHalfInfinity - 1);
  EXPECT_EQ(float_to_half(65520), kHalfInfinity);
  EXPECT_EQ(half_to_float(kHalfInfinity), INFINITY);
  EXPECT_TRUE(std::isnan(half_to_float(float_to_half(NAN))));
}

}  // namespace
}  // namespace ternd
