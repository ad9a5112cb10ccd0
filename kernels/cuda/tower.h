#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/stream.h"

// A vision tower's attention, on the tensor cores.
namespace ternd::cuda {

void attend_to_all(Stream& stream, const EncoderHeads& heads, Rows output);

}  // namespace ternd::cuda
