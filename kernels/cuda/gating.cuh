#pragma once

#include <numbers>

#include "kernels/activation.h"
#include "kernels/cuda/device.cuh"

// The functions of kernels/activation.h.
namespace ternd::cuda {

// NaN stays NaN.
__device__ __forceinline__ float clamp(float x, float lowest, float highest) {
  return x < lowest ? lowest : x > highest ? highest : x;
}

__device__ __forceinline__ float gelu_argument(float x) {
  return kGeluSlope * fmaf(kGeluCube * x * x, x, x);
}

__device__ __forceinline__ float activate(Activation activation, float x) {
  constexpr float kHalfRoot = std::numbers::sqrt2_v<float> / 2;
  if (activation == Activation::kGelu) return x * (1 + erff(x * kHalfRoot)) / 2;
  return activation == Activation::kTanh ? tanhf(x) : x / (1 + expf(-gelu_argument(x)));
}

__device__ __forceinline__ float apply_gating(Gating gating, float gate, float up) {
  float argument = gate;
  if (gating == Gating::kGeluTanh) {
    argument = gelu_argument(gate);
  } else if (gating == Gating::kClamped) {
    gate = clamp(gate, -INFINITY, kClampedGateLimit);
    up = clamp(up, -kClampedGateLimit, kClampedGateLimit) + 1;
    argument = kClampedGateSlope * gate;
  }
  return gate / (1 + expf(-argument)) * up;
}

}  // namespace ternd::cuda
