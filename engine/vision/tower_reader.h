#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/gguf/file.h"
#include "kernels/backend.h"

namespace ternd {

// Takes a projector's tensors by name and shape, and counts what they take on a device. With no
// back end it reads no weights, and what it gives is empty, so one list of a tower's tensors serves
// to check, to plan and to load. It throws an Error that names a faulty tensor.
class TowerReader {
 public:
  using Shape = std::vector<int64_t>;  // the fastest dimension first

  TowerReader(const gguf::File& file, Backend* backend) : file_(file), backend_(backend) {}

  bool is_loading() const { return backend_ != nullptr; }
  int64_t device_bytes() const { return device_bytes_; }

  bool has(const std::string& name) const { return file_.find_tensor(name) != nullptr; }
  int64_t extent(const std::string& name, size_t dimension) const;

  // Some of a tensor's rows, whose length is shape[0].
  std::vector<float> values(const std::string& name, const Shape& shape, int64_t first_row,
                            int64_t rows);
  std::vector<float> values(const std::string& name, const Shape& shape);
  float limit(const std::string& name, float fallback);  // one number, which may be infinite

  Buffer upload(std::span<const float> values, int count);
  Buffer vector(const std::string& name, int count) { return upload(values(name, {count}), count); }

  Matrix upload_matrix(std::span<const float> values, int rows, int columns);
  // Keeps the file's type, and takes these rows in this order.
  Matrix matrix(const std::string& name, const Shape& shape, std::span<const int> rows);

  void refuse_left_over() const;  // but passes over an audio encoder's

 private:
  const gguf::Tensor& find(const std::string& name) const;
  const gguf::Tensor& take(const std::string& name, Shape shape);

  const gguf::File& file_;
  Backend* backend_;
  std::set<std::string> taken_;
  int64_t device_bytes_ = 0;
};

}  // namespace ternd
