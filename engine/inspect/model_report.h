#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/model/memory_plan.h"

namespace ternd {

// The tensors of one type.
struct TensorGroup {
  std::string type;
  int64_t tensors = 0;
  int64_t parameters = 0;
  int64_t bytes = 0;
};

// To serve one request of the whole context.
struct MemoryReport {
  int context = 0;
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t cache_bytes_per_token = 0;
  int64_t cache_bytes = 0;

  int64_t total_bytes() const { return weight_bytes + scratch_bytes + cache_bytes; }
};

struct ModelReport {
  int gguf_version = 0;
  int parts = 0;
  int64_t file_bytes = 0;
  int64_t parameters = 0;
  gguf::Metadata metadata;
  std::vector<TensorGroup> tensor_groups;  // the largest first
  std::optional<MemoryReport> memory;      // unknown for an unsupported type or architecture
  std::optional<std::string> problem;      // why the model cannot be served
};

// Reads no weights. Throws an Error only if the file is not sound GGUF.
ModelReport inspect_model(const std::filesystem::path& path, const MemoryOptions& options);

}  // namespace ternd
