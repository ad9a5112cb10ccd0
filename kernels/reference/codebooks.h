#pragma once

#include "kernels/reference/iq1_codebook.h"
#include "kernels/reference/iq2_codebooks.h"
#include "kernels/reference/iq3_codebooks.h"
#include "kernels/weight_format.h"

namespace ternd::reference {

// For a type that has a codebook.
constexpr uint16_t codebook_entry(WeightType type, int index) {
  switch (type) {
    case WeightType::kIQ3_S: return kIQ3SCodebook[index];
    case WeightType::kIQ3_XXS: return kIQ3XXSCodebook[index];
    case WeightType::kIQ2_S: return kIQ2SCodebook[index];
    case WeightType::kIQ2_XS: return kIQ2XSCodebook[index];
    case WeightType::kIQ2_XXS: return kIQ2XXSCodebook[index];
    default: return kIQ1Codebook[index];
  }
}

// The code of an entry's weight k, without its top bit.
constexpr int entry_rank(const WeightFormat& format, int index, int k) {
  const int bits = 16 / format.compact.entry_weights;
  return codebook_entry(format.type, index) >> (k * bits) & ((1 << bits) - 1);
}

}  // namespace ternd::reference
