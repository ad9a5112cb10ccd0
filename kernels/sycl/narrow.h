#pragma once

#include <numbers>

#include "kernels/cuda/device.cuh"

// The functions of kernels/cuda/wide.cuh, without `double`.
namespace ternd::sycl {

using Wide = float;

inline float sqrt(float x) { return sqrtf(x); }
inline float fmax(float a, float b) { return fmaxf(a, b); }

// Each product is kept as a float and its rounding error. Positions are exact below 2^24.
__device__ inline float half_turns(Position position, float frequency) {
  constexpr float kTurns = std::numbers::inv_pi_v<float> / 2;  // in a radian
  constexpr auto kTurnsError = static_cast<float>(std::numbers::inv_pi / 2 - kTurns);
  const float rate = frequency * kTurns;
  const float rate_error = fmaf(frequency, kTurnsError, fmaf(frequency, kTurns, -rate));
  const auto steps = static_cast<float>(position);
  const float turns = steps * rate;
  return 2 * (turns - api::rint(turns) + fmaf(steps, rate_error, fmaf(steps, rate, -turns)));
}

// The uniform number is measured from the nearer of 0 and 1, which keeps its digits.
__device__ inline Wide gumbel(uint32_t bits) {
  const bool is_low = bits >> 31 == 0;
  const float distance = (static_cast<float>(is_low ? bits : ~bits) + 0.5F) * 0x1p-32F;
  return -logf(is_low ? -log1pf(-distance) : -logf(distance));
}

// Half of a difference cannot overflow.
__device__ inline Wide tempered_gap(float logit, float peak, float temperature) {
  return (logit / 2 - peak / 2) / temperature * 2;
}

__device__ inline bool is_below_share(float part, float share, float whole) {
  return fmaf(share, whole, -part) > 0;
}

__device__ inline int count_of_share(float share, int total, bool exceeds) {
  if (share < 0x1p-32F) return exceeds || (share > 0 && total > 0) ? 1 : 0;
  const uint32_t bits = __float_as_uint(share);
  const uint64_t product = uint64_t{(bits & 0x7fffff) | 0x800000} * static_cast<uint32_t>(total);
  const uint32_t shift = 150 - (bits >> 23);
  const uint64_t whole = product >> shift;
  return static_cast<int>(whole) + (exceeds || whole << shift != product ? 1 : 0);
}

}  // namespace ternd::sycl
