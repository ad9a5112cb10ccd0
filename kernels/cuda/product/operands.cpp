#include "kernels/cuda/product/operands.h"

#include <cmath>
#include <string>

#include "kernels/check.h"
#include "kernels/cuda/stream.h"
#include "kernels/device_error.h"

namespace ternd::cuda {

Input make_input(const ProductInput& input) {
  Input result{address(input.rows), input.rows.count, input.rows.width};
  if (input.norm) {
    result.norm_weights = address<float>(input.norm->weights);
    result.epsilon = input.norm->epsilon;
  }
  if (input.gates) {
    TERND_CHECK(!input.norm && input.gates->width == 1);
    result.gates = address(*input.gates);
  }
  return result;
}

Basis make_basis(const Matrix& matrix) {
  if (!matrix.basis) return {};
  const Hadamard& hadamard = *matrix.basis;
  if (hadamard.block > kMaxThreads * kOctet) {
    throw DeviceError("Hadamard blocks of " + std::to_string(hadamard.block) +
                      " are not supported on a GPU (only up to " +
                      std::to_string(kMaxThreads * kOctet) + ")");
  }
  Basis basis{address<uint8_t>(hadamard.signs), hadamard.block,
              1 / std::sqrt(static_cast<float>(hadamard.block))};
  if (hadamard.key_heads != 1 && hadamard.key_heads != hadamard.value_heads) {
    basis.head_size = matrix.columns / hadamard.value_heads;
    basis.key_heads = hadamard.key_heads;
    basis.per_key_head = hadamard.value_heads / hadamard.key_heads;
    TERND_CHECK(basis.head_size % kOctet == 0);
  }
  return basis;
}

// The matrix and the device alone decide whether it goes to the tensor cores, which round
// differently. A few rows are better spread over many warps than gathered into panels.
ProductTask make_task(const Gpu& device, const Matrix& matrix, const Output& output) {
  constexpr int kFewestRows = 4 * kPanelRows;
  const bool can_multiply = (matrix.type == WeightType::kF16 && device.architecture >= 75) ||
                            (matrix.type == WeightType::kBF16 && device.architecture >= 80);
  return {
      codec_of(matrix.type),
      make_basis(matrix),
      address(matrix.buffer),
      nullptr,
      output,
      can_multiply && matrix.rows >= kFewestRows && matrix.columns % (kHalfChunkColumns / 2) == 0};
}

GatedTasks make_gated_tasks(const Gpu& device, const Matrix& gate, const Matrix& up,
                            const Output& output) {
  ProductTask first = make_task(device, gate, output);
  if (first.codec.is_quantized() && gate.type == up.type && gate.basis == up.basis) {
    first.up = address(up.buffer);
    return {{first}, 1};
  }
  first.output = {output.rows, output.width, output.gate_bias};
  const Output second{output.rows, output.width, output.bias, Combine::kGate, output.gating};
  return {{first, make_task(device, up, second)}, 2};
}

}  // namespace ternd::cuda
