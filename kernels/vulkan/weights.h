#pragma once

#include <map>
#include <span>

#include "kernels/vulkan/stream.h"

namespace ternd::vulkan {

// Matrices on the device, in the layout of kernels/gpu/layout.h, and how shaders are told of them.
class Weights {
 public:
  explicit Weights(Stream& stream) : stream_(stream) {}

  Matrix allocate(WeightType type, int rows, int columns);
  void upload_rows(const Matrix& to, int first_row, std::span<const std::byte> rows);
  Buffer upload_signs(std::span<const float> signs);

  // `places` lists the experts' addresses, if they lie apart.
  shader::Weights describe(const Matrix& matrix, int experts = 1, Address places = 0);

 private:
  Stream& stream_;
  std::map<WeightType, Address> codebooks_;
};

// A variant with the constants of shaders/weights.glsl.
Variant weights_variant(const Shader& of, int threads, WeightType type);

// These count slices, which are 16 bytes of operands.
int block_slices(WeightType type);
int sub_block_slices(WeightType type);

// The columns that a group takes at once, which are whole blocks of the basis. Throws a DeviceError
// if those are beyond the shared memory that every card has.
int part_columns(const Matrix& matrix);

shader::Basis describe_basis(const Matrix& matrix);

}  // namespace ternd::vulkan
