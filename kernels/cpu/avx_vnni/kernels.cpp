#include "kernels/cpu/vector/kernels.h"

#include "kernels/cpu/instruction_sets.h"

namespace ternd::cpu::avx_vnni {

// Only products of bytes have anything to gain over AVX2.
const KernelSet& kernels() {
  static const KernelSet kKernels = [] {
    KernelSet set = avx2::kernels();
    set.name = kName;
    set.integer_matrix = integer_kernels;
    set.attend_turbo = attend_turbo;
    return set;
  }();
  return kKernels;
}

}  // namespace ternd::cpu::avx_vnni
