#pragma once

#include <cstddef>
#include <span>

#include "kernels/weight_format.h"

namespace ternd::convert {

// Reads F32, F16 or BF16, at any alignment.
void load_weights(WeightType type, const std::byte* bytes, std::span<float> weights);

// Whether all the weights are finite, and stay so when stored as `type`.
bool weights_fit(WeightType type, std::span<const float> weights);

// Writes F32, F16 or whole blocks of Q8_0, with the same bits as llama.cpp. The weights must fit.
void store_weights(WeightType type, std::span<const float> weights, std::byte* bytes);

}  // namespace ternd::convert
