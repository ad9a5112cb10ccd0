#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/base/mapped_file.h"
#include "kernels/weight_format.h"

namespace ternd::convert {

struct SourceTensor {
  WeightType type;                  // F32, F16 or BF16
  std::vector<int64_t> shape;       // the slowest dimension first: [rows, columns]
  std::span<const std::byte> data;  // not aligned
  const MappedFile* file;
};

// The tensors of a folder's `model.safetensors`, or of the shards that its index lists.
class Checkpoint {
 public:
  // Checks every header field, and throws an Error that names the first fault.
  explicit Checkpoint(const std::filesystem::path& folder);

  const std::map<std::string, SourceTensor>& tensors() const { return tensors_; }

 private:
  void add_shards(const std::filesystem::path& index);
  void add_file(const std::filesystem::path& path);

  std::map<std::filesystem::path, MappedFile> files_;
  std::map<std::string, SourceTensor> tensors_;
};

}  // namespace ternd::convert
