#include "kernels/cpu/vector/kernels.h"

#include "kernels/cpu/instruction_sets.h"
#include "kernels/cpu/panel_layout.h"
#include "kernels/cpu/vector/encoder.h"

namespace ternd::cpu::TERND_ISA {

const KernelSet& kernels() {
  static constexpr KernelSet kKernels = {
      .name = kName,
      .float_matrix = float_kernels,
      .integer_matrix = integer_kernels,
      .compact = {pack_compact_panel, expand_panel},
      .gate_with_silu = gate_with_silu,
      .gate_with_gelu = gate_with_gelu,
      .gate_with_clamps = gate_with_clamps,
      .take_tanh = take_tanh,
      .gate_with_sigmoid = gate_with_sigmoid,
      .hadamard = hadamard,
      .quantize = quantize,
      .delta_rule = delta_rule,
      .store_key = store_key,
      .store_value = store_value,
      .attend = attend,
      .attend_turbo = attend_turbo,
      .encoder = &kEncoderKernels,
  };
  return kKernels;
}

}  // namespace ternd::cpu::TERND_ISA
