#pragma once

// engine/commands/inspect reports what a model file holds, what memory the model would need, and
// why it could not be served, if it could not.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/gguf/metadata.h"
#include "engine/load/memory_plan.h"
#include "engine/load/projector_plan.h"

namespace ternd {

// The tensors of one type.
struct TensorGroup {
  std::string type;
  int64_t tensors = 0;
  int64_t parameters = 0;
  int64_t bytes = 0;
};

std::vector<TensorGroup> group_tensors(const gguf::File& file);  // the largest first

// Such as "turbo3", or "q8_0 keys and turbo3 values".
std::string cache_name(CacheType key_type, CacheType value_type);

// What the cache would take in one of the types that can hold the model's heads.
struct CacheReport {
  CacheType key_type = CacheType::kF16;
  CacheType value_type = CacheType::kF16;
  int64_t bytes_per_token = 0;
  int64_t bytes = 0;                   // for one request of the whole context
  std::optional<int64_t> pool_tokens;  // with the memory that is free now; none if it does not fit
};

// What it takes to serve one request of the whole context.
struct MemoryReport {
  int context = 0;
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t cache_bytes_per_token = 0;
  int64_t cache_bytes = 0;
  int64_t state_bytes = 0;  // of the recurrent layers
  std::vector<CacheReport> cache_types;

  int64_t total_bytes() const { return weight_bytes + scratch_bytes + cache_bytes + state_bytes; }
};

struct ModelReport {
  int gguf_version = 0;
  int parts = 0;
  int64_t file_bytes = 0;
  int64_t parameters = 0;
  gguf::Metadata metadata;
  std::vector<TensorGroup> tensor_groups;  // the largest first
  std::optional<ModelSpec> spec;           // these two are unknown for an unsupported
  std::optional<MemoryReport> memory;      // weight type or architecture
  std::optional<ProjectorPlan> projector;  // in place of those two, if the file is one
  std::optional<UserMessage> problem;      // why the model cannot be served
};

// Reads no weights. Throws an Error only if the file is not sound GGUF.
ModelReport inspect_model(const std::filesystem::path& path, const MemoryOptions& options);

}  // namespace ternd
