#pragma once

#include "kernels/cpu/kernel_set.h"

// A set's kernels() may be called only where the build has it and the processor passes its test.
namespace ternd::cpu {

// Each test covers the operating system too, which must save the registers.
bool has_avx2();
bool has_avx_vnni();
bool has_avx512_vnni();
bool has_neon_dot_product();

// Whether loads limit a product that loads a broadcast for each 512-bit dot product.
bool has_slow_broadcasts();

// Whether one token's AVX-512 product reads memory faster with no prefetch instructions.
bool prefetches_best_unaided();

// Whether it reads one panel of plain bytes faster than two side by side.
bool reads_one_stream_best();

// Whether it starts only one 512-bit dot product in a cycle, so that table lookup is faster.
bool has_half_rate_dots();

namespace avx2 {
const KernelSet& kernels();

// `speedup` is the caller's own figure for TableKernels::speedup.
TableKernels table_kernels(WeightType type, float speedup);
}  // namespace avx2
namespace avx_vnni {
const KernelSet& kernels();
}
namespace avx512 {
const KernelSet& kernels();
}
namespace neon {
const KernelSet& kernels();
}

}  // namespace ternd::cpu
