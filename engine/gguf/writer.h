#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "engine/base/atomic_file.h"
#include "engine/gguf/metadata.h"
#include "kernels/weight_format.h"

namespace ternd::gguf {

struct TensorDeclaration {
  std::string name;
  WeightType type;
  std::vector<int64_t> shape;  // the fastest dimension first; rows are whole blocks

  int64_t size_bytes() const;
};

// Streams a GGUF file of version 3. Nothing appears under `path` before `commit`, and nothing is
// left if that is never reached. A failure to write throws an Error.
class Writer {
 public:
  Writer(const std::filesystem::path& path, const Metadata& metadata,
         std::span<const TensorDeclaration> tensors);

  // Takes the tensors' data in the order declared, without padding, in pieces of any size.
  void write(std::span<const std::byte> data);

  // All the data must have been written.
  void commit();

 private:
  void pad(uint64_t written_bytes);

  AtomicFile file_;
  uint64_t alignment_;
  std::vector<uint64_t> tensor_bytes_;
  size_t current_tensor_ = 0;
  uint64_t current_bytes_ = 0;  // how much of the current tensor is written
};

}  // namespace ternd::gguf
