#include "engine/model/tensor_loader.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/error.h"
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

}  // namespace

int64_t tensor_bytes(const gguf::File& file) {
  int64_t bytes = 0;
  for (const gguf::Tensor& tensor : file.tensors()) bytes += std::ssize(tensor.data);
  return bytes;
}

TensorLoader::TensorLoader(const gguf::File& file, Backend& backend,
                           std::function<void(double)> on_progress)
    : file_(file),
      backend_(backend),
      on_progress_(std::move(on_progress)),
      total_bytes_(tensor_bytes(file)) {}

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

Matrix TensorLoader::matrix(const std::string& name, int rows, int columns) {
  const gguf::Tensor& tensor = take(name, {columns, rows});
  const Matrix matrix = backend_.allocate_matrix(tensor.type, rows, columns);
  const int64_t row_bytes = weight_format(tensor.type).row_bytes(columns);
  const int64_t slice_rows =
      round_up<int64_t>(divide_up(kSliceBytes, row_bytes), Backend::kUploadRows);
  for (int64_t first = 0; first < rows; first += slice_rows) {
    const auto slice =
        tensor.data.subspan(first * row_bytes, std::min(slice_rows, rows - first) * row_bytes);
    backend_.upload_rows(matrix, static_cast<int>(first), slice);
    finish_slice(tensor, slice);
  }
  return matrix;
}

std::vector<float> TensorLoader::read(const std::string& name, int size) {
  const gguf::Tensor& tensor = take(name, {size});
  std::vector<float> values(size);
  reference::dequantize(tensor.type, tensor.data.data(), values);
  finish_slice(tensor, tensor.data);
  return values;
}

Buffer TensorLoader::upload(const std::vector<float>& values) {
  const Buffer buffer = backend_.allocate(std::ssize(values) * int64_t{sizeof(float)});
  backend_.upload(buffer, values);
  return buffer;
}

Buffer TensorLoader::vector(const std::string& name, int size) { return upload(read(name, size)); }

std::optional<Buffer> TensorLoader::optional_vector(const std::string& name, int size) {
  if (!has(name)) return std::nullopt;
  return vector(name, size);
}

void TensorLoader::check_all_taken() const {
  for (const gguf::Tensor& tensor : file_.tensors()) {
    if (!taken_.contains(tensor.name)) {
      fail("the tensor {} is not part of a supported architecture", tensor.name);
    }
  }
}

}  // namespace ternd
