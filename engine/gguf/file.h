#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/gguf/metadata.h"
#include "kernels/weight_format.h"

namespace ternd::gguf {

struct Tensor {
  std::string name;
  WeightType type;
  std::vector<int64_t> shape;       // the fastest dimension first: [columns, rows]
  std::span<const std::byte> data;  // mapped; lives as long as the File
};

// A memory-mapped GGUF file of version 2 or 3, or all the parts of a split one.
class File {
 public:
  // Checks every count, offset and shape, and throws an Error that names the first fault.
  static File open(const std::filesystem::path& path);

  const Metadata& metadata() const;
  const std::vector<Tensor>& tensors() const;
  const Tensor* find_tensor(std::string_view name) const;
  int64_t size_bytes() const;  // of all parts

  // Takes a range of tensor data out of resident memory. Reading it again pages it back in.
  void release(std::span<const std::byte> data) const;
};

}  // namespace ternd::gguf
