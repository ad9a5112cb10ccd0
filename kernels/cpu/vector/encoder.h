#pragma once

#include "kernels/cpu/encoder_kernels.h"
#include "kernels/cpu/vector/vector.h"

namespace ternd::cpu::TERND_ISA {

extern const EncoderKernels kEncoderKernels;

// Only x86's sets have these.
float round_to_shorts(const float* row, int width, int chunk_stride, int16_t* shorts);
void multiply_shorts(const ShortProduct& product);

}  // namespace ternd::cpu::TERND_ISA
