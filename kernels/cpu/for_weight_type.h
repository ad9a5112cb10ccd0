#pragma once

#include <cstddef>
#include <iterator>

#include "kernels/cpu/kernel_set.h"
#include "kernels/weight_format.h"

namespace ternd::cpu {

// `Kernels<type>::table()`, which instantiates `Kernels` for every weight type.
template <template <WeightType> typename Kernels, size_t kIndex = 0>
static MatrixKernels for_weight_type(WeightType type) {
  constexpr WeightType kCandidate = kWeightFormats[kIndex].type;
  if constexpr (kIndex + 1 < std::size(kWeightFormats)) {
    if (type != kCandidate) return for_weight_type<Kernels, kIndex + 1>(type);
  }
  return Kernels<kCandidate>::table();
}

}  // namespace ternd::cpu
