#include "kernels/reference/drafting.h"

namespace ternd::reference {

void add_convolution_tap(std::span<const float> input, const float* base, const float* offsets,
                         int group, float* output) {
  for (size_t first = 0; first < input.size(); first += group, ++offsets) {
    for (size_t k = first; k < first + group; ++k) output[k] += (base[k] + *offsets) * input[k];
  }
}

}  // namespace ternd::reference
