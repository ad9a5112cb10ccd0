#pragma once

#include <span>
#include <vector>

#include "kernels/types.h"

namespace ternd {

inline constexpr double kMiddleSlot = (kPageTokens - 1) / 2.0;

// The contents of KeyBias::page_angles and KeyBias::slot_angles.
struct KeyBiasAngles {
  std::vector<float> pages;
  std::vector<float> slots;
};

KeyBiasAngles key_bias_angles(std::span<const float> frequencies, int context);

}  // namespace ternd
