#pragma once

#include <limits>

#include "kernels/cuda/attention/layer.h"
#include "kernels/cuda/device.cuh"

namespace ternd::cuda::flash {

// This factor of every weight cancels in the end, and keeps small ones clear of f16's subnormal
// numbers.
inline constexpr float kLargestWeight = 0x1p14F;

// The maximum of no scores. It is finite, so that merging with it is exact and makes no NaN.
inline constexpr float kNoMaximum = std::numeric_limits<float>::lowest();

// Joins the results over some keys and over those that follow. Every merge goes through
// this, so that all round alike.
struct alignas(8) Merge {
  float earlier_weight;
  float later_weight;

  __device__ static Merge of(float earlier_maximum, float later_maximum) {
    const float maximum = fmaxf(earlier_maximum, later_maximum);
    return {fast_exp2(earlier_maximum - maximum), fast_exp2(later_maximum - maximum)};
  }

  __device__ float operator()(float earlier, float later) const {
    return fmaf(earlier, earlier_weight, later * later_weight);
  }

  __device__ Softmax operator()(const Softmax& earlier, const Softmax& later) const {
    return {fmaxf(earlier.maximum, later.maximum), (*this)(earlier.total, later.total)};
  }
};

}  // namespace ternd::cuda::flash
