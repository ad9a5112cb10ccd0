#pragma once

// This folder reads and writes GGUF, the file format of models: typed metadata, then tensors. It
// checks a file's structure, and knows nothing of what the keys and tensors mean.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/mapped_file.h"
#include "engine/gguf/header.h"
#include "engine/gguf/metadata.h"
#include "kernels/weight_format.h"

namespace ternd::gguf {

struct Tensor {
  std::string name;
  WeightType type;
  std::vector<int64_t> shape;       // the fastest dimension first: [columns, rows]
  std::span<const std::byte> data;  // mapped; lives as long as the File
};

// Values that take the place of a file's, or that it lacks.
struct Overrides {
  Metadata keys;
  Metadata architecture_keys;  // named without the "llama." before them; these beat `keys`
};

// A memory-mapped GGUF file of version 2 or 3, or all the parts of a split one.
class File {
 public:
  // Checks every count, offset and shape, and throws an Error that names the first fault. Any part
  // of a split model stands for the whole.
  static File open(const std::filesystem::path& path, const Overrides& overrides = {});

  // Like `open`, but a tensor whose type has no kernels is set aside instead of refused.
  static File open_any_types(const std::filesystem::path& path);

  // A model that is in no file. `keep_alive` owns the tensors' data, which may overlap.
  static File from_memory(Metadata metadata, std::vector<Tensor> tensors,
                          std::shared_ptr<const void> keep_alive);

  // From now on, `metadata` is that of a file that has these keys.
  void override_keys(const Overrides& overrides);

  const Metadata& metadata() const { return metadata_; }
  const std::vector<Tensor>& tensors() const { return tensors_; }
  const Tensor* find_tensor(std::string_view name) const;
  int64_t size_bytes() const;  // the files' size, or else that of the tensors in memory
  int version() const { return version_; }
  int parts() const { return static_cast<int>(parts_.size()); }
  const std::vector<MappedFile>& mappings() const { return parts_; }

  const std::vector<TensorEntry>& unsupported_tensors() const { return unsupported_tensors_; }
  void refuse_unsupported_tensors() const;  // throws an Error that names the first, if any

  // The values of one of those, if it is a list of 64-bit integers.
  std::optional<std::vector<int64_t>> find_integers(std::string_view name) const;

  // Takes a range of tensor data out of resident memory. Reading it again pages it back in.
  // Does nothing to a model from memory.
  void release(std::span<const std::byte> data) const;

 private:
  File() = default;
  void add_part(MappedFile part, Header header);
  void check_tensors_are_complete() const;

  int version_ = 0;
  Metadata metadata_;
  std::vector<MappedFile> parts_;  // empty for a model from memory
  std::shared_ptr<const void> memory_;
  std::vector<Tensor> tensors_;
  std::vector<TensorEntry> unsupported_tensors_;
  std::map<std::string, std::span<const std::byte>, std::less<>> integer_lists_;
  std::map<std::string, size_t, std::less<>> tensor_index_;
};

}  // namespace ternd::gguf
