#pragma once

#include <span>
#include <vector>

#include "engine/architectures/model_spec.h"

namespace ternd {

// Radians a position, for each pair of a head. `divisors` are Llama 3's factors, or empty.
std::vector<float> rope_frequencies(const RopeConfig& rope, std::span<const float> divisors);

// What the rotation multiplies queries and keys by.
float rope_magnitude(const RopeConfig& rope);

}  // namespace ternd
