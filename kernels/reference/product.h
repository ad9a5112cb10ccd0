#pragma once

// This folder has plain scalar code for each operation. It is the specification that every faster
// kernel is checked against, so a new operation or weight type is written here first.

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/weight_format.h"

// One row of weights, as GGUF stores it, times one token's activations. Faster kernels give the
// same bits: integer sums are exact, and the float operations have the one order written here.
namespace ternd::reference {

// A group whose largest magnitude is below this quantizes to zeros.
inline constexpr float kSmallestMagnitude = 1e-30F;

// Rounds a group of values to multiples of the scale that it returns, from -127 to 127.
float quantize_group(std::span<const float> values, int8_t* integers);

// The activations were quantized in groups as long as the weights' blocks, with these `scales`.
float quantized_dot(WeightType type, const std::byte* weights, std::span<const int8_t> activations,
                    const float* scales);

float float_dot(WeightType type, const std::byte* weights, std::span<const float> activations);

}  // namespace ternd::reference
