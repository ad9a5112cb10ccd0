#include "engine/vision/tower_reader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "engine/base/error.h"
#include "engine/base/quote.h"
#include "engine/model/row_allocator.h"
#include "kernels/reference/blocks.h"

namespace ternd {
namespace {

TowerReader::Shape without_trailing_ones(TowerReader::Shape shape) {
  while (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape;
}

[[noreturn]] void refuse_tower_values(const std::string& name) {
  fail("the tensor {} is damaged: it holds a value that is not finite", name);
}

}  // namespace

const gguf::Tensor& TowerReader::find(const std::string& name) const {
  const gguf::Tensor* tensor = file_.find_tensor(name);
  if (tensor != nullptr) return *tensor;
  file_.refuse_unsupported_tensors();
  fail("the tensor {} is missing", name);
}

const gguf::Tensor& TowerReader::take(const std::string& name, Shape shape) {
  const gguf::Tensor& tensor = find(name);
  shape = without_trailing_ones(std::move(shape));
  if (without_trailing_ones(tensor.shape) != shape) {
    fail("the tensor {} has shape {}, but the file's keys imply {}", name, tensor.shape, shape);
  }
  taken_.insert(name);
  return tensor;
}

int64_t TowerReader::extent(const std::string& name, size_t dimension) const {
  const Shape& shape = find(name).shape;
  return dimension < shape.size() ? shape[dimension] : 1;
}

std::vector<float> TowerReader::values(const std::string& name, const Shape& shape,
                                       int64_t first_row, int64_t rows) {
  const gguf::Tensor& tensor = take(name, shape);
  if (!is_loading()) return {};
  const int64_t row_bytes = weight_format(tensor.type).row_bytes(shape[0]);
  const auto bytes = tensor.data.subspan(first_row * row_bytes, rows * row_bytes);
  if (!reference::is_finite(tensor.type, bytes)) refuse_tower_values(name);
  std::vector<float> result(rows * shape[0]);
  reference::dequantize(tensor.type, bytes.data(), result);
  file_.release(bytes);
  return result;
}

std::vector<float> TowerReader::values(const std::string& name, const Shape& shape) {
  return values(name, shape, 0,
                std::accumulate(shape.begin() + 1, shape.end(), int64_t{1}, std::multiplies()));
}

float TowerReader::limit(const std::string& name, float fallback) {
  if (!has(name)) return fallback;
  const gguf::Tensor& tensor = take(name, {1});
  if (!is_loading()) return fallback;
  float value = 0;
  reference::dequantize(tensor.type, tensor.data.data(), {&value, 1});
  if (std::isnan(value)) refuse_tower_values(name);
  return std::isinf(value) ? fallback : value;
}

Buffer TowerReader::upload(std::span<const float> values, int count) {
  device_bytes_ += int64_t{sizeof(float)} * count;
  return is_loading() ? upload_new(values, *backend_) : Buffer{};
}

Matrix TowerReader::upload_matrix(std::span<const float> values, int rows, int columns) {
  Matrix matrix{.type = WeightType::kF32, .rows = rows, .columns = columns};
  device_bytes_ += matrix.bytes();
  if (!is_loading()) return matrix;
  matrix = backend_->allocate_encoder_matrix(matrix.type, rows, columns);
  backend_->upload_rows(matrix, 0, std::as_bytes(values));
  return matrix;
}

Matrix TowerReader::matrix(const std::string& name, const Shape& shape, std::span<const int> rows) {
  constexpr size_t kSliceRows = size_t{32} * Backend::kUploadRows;
  const gguf::Tensor& tensor = take(name, shape);
  Matrix matrix{.type = tensor.type,
                .rows = static_cast<int>(rows.size()),
                .columns = static_cast<int>(shape[0])};
  device_bytes_ += matrix.bytes();
  if (!is_loading()) return matrix;

  matrix = backend_->allocate_encoder_matrix(matrix.type, matrix.rows, matrix.columns);
  const int64_t row_bytes = weight_format(tensor.type).row_bytes(matrix.columns);
  std::vector<std::byte> slice;
  for (size_t first = 0; first < rows.size(); first += kSliceRows) {
    slice.clear();
    for (const int row : rows.subspan(first, std::min(kSliceRows, rows.size() - first))) {
      const auto bytes = tensor.data.subspan(row * row_bytes, row_bytes);
      slice.insert(slice.end(), bytes.begin(), bytes.end());
    }
    if (!reference::is_finite(tensor.type, slice)) refuse_tower_values(name);
    backend_->upload_rows(matrix, static_cast<int>(first), slice);
  }
  file_.release(tensor.data);
  return matrix;
}

void TowerReader::refuse_left_over() const {
  for (const gguf::Tensor& tensor : file_.tensors()) {
    if (tensor.name.starts_with("a.") || tensor.name.starts_with("mm.a.")) continue;
    if (!taken_.contains(tensor.name)) {
      fail("the tensor {} has no place in a projector of this type", quote(tensor.name));
    }
  }
}

}  // namespace ternd
