#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/architectures/hadamard_contract.h"
#include "engine/architectures/model_spec.h"
#include "engine/gguf/file.h"
#include "engine/model/device_layout.h"
#include "kernels/backend.h"

namespace ternd {

// Moves a file's tensors to their devices, and throws an Error for one that is missing, misshapen
// or not finite. The file's pages are let go as it proceeds, so weights are never in memory twice.
class TensorLoader {
 public:
  // Of a tensor whose rows alternate between two matrices, in runs of `rows`.
  struct Alternate {
    int rows = 0;
    int which = 0;  // 0 or 1
  };

  TensorLoader(const gguf::File& file, const ModelConfig& config, const Devices& devices,
               const DeviceLayout& layout, std::function<void(double fraction)> on_progress,
               ModelPart part = ModelPart::kTrunk);

  bool has(const std::string& name) const { return file_.find_tensor(name) != nullptr; }

  Backend& device_of(const std::string& name) const {
    return layout_.leaves_on_cpu(name) ? *devices_.cpu : *devices_.main;
  }

  // `shape` is [columns, rows] or [columns, rows, experts]. The matrix has the basis that the file
  // declares for it.
  Matrix matrix(const std::string& name, const std::vector<int64_t>& shape,
                std::optional<Alternate> part = {});

  Buffer vector(const std::string& name, int size);
  std::optional<Buffer> optional_vector(const std::string& name, int size);

  // For a small tensor that is worked on before it goes to the device.
  std::vector<float> read(const std::string& name, const std::vector<int64_t>& shape);

  // A tensor that the model did not ask for belongs to a feature that it would silently ignore.
  void check_all_taken() const;

 private:
  const gguf::Tensor& take(const std::string& name, const std::vector<int64_t>& shape);
  void upload_rows(const gguf::Tensor& tensor, int64_t from_row, int rows, const Matrix& to,
                   int to_row);
  void finish_slice(const gguf::Tensor& tensor, std::span<const std::byte> slice);
  std::optional<Hadamard> basis_of(const std::string& name, int columns);

  const gguf::File& file_;
  const ModelConfig& config_;
  ModelPart part_;
  Devices devices_;
  DeviceLayout layout_;
  std::function<void(double)> on_progress_;
  std::optional<HadamardContract> contract_;
  std::map<Backend*, std::map<int, Buffer>> signs_;  // by device and width
  std::set<std::string> taken_;
  int64_t total_bytes_ = 0;
  int64_t loaded_bytes_ = 0;
};

}  // namespace ternd
