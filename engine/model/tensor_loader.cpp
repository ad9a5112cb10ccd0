#include "engine/model/tensor_loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "engine/base/error.h"
#include "engine/model/row_allocator.h"
#include "kernels/reference/blocks.h"

namespace ternd {
namespace {

// How much of the file is resident at a time.
constexpr int64_t kSliceBytes = 16 << 20;

// Writers may add or drop trailing dimensions of 1.
std::vector<int64_t> trimmed(std::vector<int64_t> shape) {
  while (!shape.empty() && shape.back() == 1) shape.pop_back();
  return shape;
}

int64_t element_count(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

}  // namespace

TensorLoader::TensorLoader(const gguf::File& file, const ModelConfig& config,
                           const Devices& devices, const DeviceLayout& layout,
                           std::function<void(double)> on_progress, ModelPart part)
    : file_(file),
      config_(config),
      part_(part),
      devices_(devices),
      layout_(layout),
      on_progress_(std::move(on_progress)),
      contract_(read_hadamard_contract(file.metadata())) {
  if (contract_) check_hadamard_contract(*contract_, file, config);
  for (const gguf::Tensor& tensor : file.tensors()) {
    if (config.is_tensor_of(part, tensor.name)) total_bytes_ += std::ssize(tensor.data);
  }
}

const gguf::Tensor& TensorLoader::take(const std::string& name, const std::vector<int64_t>& shape) {
  const gguf::Tensor* tensor = file_.find_tensor(name);
  if (tensor == nullptr) fail("the model lacks the tensor {}", name);
  if (trimmed(tensor->shape) != trimmed(shape)) {
    fail("the tensor {} has the shape [{}], but the model's keys call for [{}]", name,
         fmt::join(tensor->shape, ", "), fmt::join(shape, ", "));
  }
  taken_.insert(name);
  return *tensor;
}

void TensorLoader::finish_slice(const gguf::Tensor& tensor, std::span<const std::byte> slice) {
  if (!reference::is_finite(tensor.type, slice)) {
    fail("the tensor {} is damaged: it holds a value that is not finite", tensor.name);
  }
  file_.release(slice);
  loaded_bytes_ += std::ssize(slice);
  if (on_progress_) {
    on_progress_(static_cast<double>(loaded_bytes_) / static_cast<double>(total_bytes_));
  }
}

Matrix TensorLoader::matrix(const std::string& name, const std::vector<int64_t>& shape,
                            std::optional<Alternate> part) {
  const gguf::Tensor& tensor = take(name, shape);
  const auto columns = static_cast<int>(shape[0]);
  const auto rows = static_cast<int>(element_count(shape) / columns / (part ? 2 : 1));
  Matrix matrix = device_of(name).allocate_matrix(tensor.type, rows, columns);
  matrix.basis = basis_of(name, columns);
  if (!part) {
    upload_rows(tensor, 0, rows, matrix, 0);
    return matrix;
  }
  for (int row = 0; row < rows; row += part->rows) {
    upload_rows(tensor, int64_t{2} * row + part->which * part->rows, part->rows, matrix, row);
  }
  return matrix;
}

void TensorLoader::upload_rows(const gguf::Tensor& tensor, int64_t from_row, int rows,
                               const Matrix& to, int to_row) {
  const int64_t row_bytes = weight_format(tensor.type).row_bytes(to.columns);
  const int64_t slice_rows =
      round_up<int64_t>(divide_up(kSliceBytes, row_bytes), Backend::kUploadRows);
  for (int64_t first = 0; first < rows; first += slice_rows) {
    const auto slice = tensor.data.subspan((from_row + first) * row_bytes,
                                           std::min(slice_rows, rows - first) * row_bytes);
    device_of(tensor.name).upload_rows(to, to_row + static_cast<int>(first), slice);
    finish_slice(tensor, slice);
  }
}

std::optional<Hadamard> TensorLoader::basis_of(const std::string& name, int columns) {
  if (!contract_ || !contract_->rotated.contains(name)) return std::nullopt;
  Backend& device = device_of(name);
  std::map<int, Buffer>& signs = signs_[&device];
  if (!signs.contains(columns)) {
    signs[columns] = device.upload_signs(contract_->signs.empty() ? std::vector<float>(columns, 1)
                                                                  : contract_->signs.at(columns));
  }
  Hadamard basis{.signs = signs[columns], .block = contract_->block_size};
  if (contract_->value_heads_grouped && name.ends_with(".ssm_out.weight")) {
    basis.key_heads = config_.delta_net.key_heads;
    basis.value_heads = config_.delta_net.value_heads;
  }
  return basis;
}

std::vector<float> TensorLoader::read(const std::string& name, const std::vector<int64_t>& shape) {
  const gguf::Tensor& tensor = take(name, shape);
  std::vector<float> values(element_count(shape));
  reference::dequantize(tensor.type, tensor.data.data(), values);
  finish_slice(tensor, tensor.data);
  return values;
}

Buffer TensorLoader::vector(const std::string& name, int size) {
  return upload_new(read(name, {size}), device_of(name));
}

std::optional<Buffer> TensorLoader::optional_vector(const std::string& name, int size) {
  if (!has(name)) return std::nullopt;
  return vector(name, size);
}

void TensorLoader::check_all_taken() const {
  for (const gguf::Tensor& tensor : file_.tensors()) {
    if (config_.is_tensor_of(part_, tensor.name) && !taken_.contains(tensor.name)) {
      fail("the tensor {} is not part of a supported architecture", tensor.name);
    }
  }
}

}  // namespace ternd
