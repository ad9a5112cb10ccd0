#pragma once

#include <span>

namespace ternd::reference {

// Adds one tap's part of a RunConvolution to a row of its output. `input` is the row that the tap
// reads, and `base` and `offsets` are the tap's weights for channels and for groups of them.
void add_convolution_tap(std::span<const float> input, const float* base, const float* offsets,
                         int group, float* output);

}  // namespace ternd::reference
