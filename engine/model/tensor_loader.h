#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/gguf/file.h"
#include "kernels/backend.h"

namespace ternd {

// Moves a file's tensors to a device, and throws an Error for one that is missing, misshapen or not
// finite. The file's pages are let go as it proceeds, so weights are never in memory twice.
class TensorLoader {
 public:
  TensorLoader(const gguf::File& file, Backend& backend,
               std::function<void(double fraction)> on_progress);

  bool has(const std::string& name) const { return file_.find_tensor(name) != nullptr; }

  Matrix matrix(const std::string& name, int rows, int columns);
  Buffer vector(const std::string& name, int size);
  std::optional<Buffer> optional_vector(const std::string& name, int size);

  // For a vector that is worked on before it goes to the device.
  std::vector<float> read(const std::string& name, int size);
  Buffer upload(const std::vector<float>& values);

  // A tensor that the model did not ask for belongs to a feature that it would silently ignore.
  void check_all_taken() const;

 private:
  const gguf::Tensor& take(const std::string& name, const std::vector<int64_t>& shape);
  void finish_slice(const gguf::Tensor& tensor, std::span<const std::byte> slice);

  const gguf::File& file_;
  Backend& backend_;
  std::function<void(double)> on_progress_;
  std::set<std::string> taken_;
  int64_t total_bytes_;
  int64_t loaded_bytes_ = 0;
};

// The size of all of a file's tensors.
int64_t tensor_bytes(const gguf::File& file);

}  // namespace ternd
