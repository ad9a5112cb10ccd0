#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/draft/draft_source.h"
#include "engine/gguf/file.h"
#include "engine/load/memory_plan.h"

namespace ternd {

// Everything that is decided about a model before its weights are read.
struct ModelPlan {
  ModelConfig config;
  DraftSource draft;
  MemoryPlan memory;
  std::vector<std::string> notes;  // for the log: what was left out, and why
};

// Speculation that was not asked for gives way if the model would not fit with it. Then, on a GPU
// with `gpu_bytes` free, experts and after them layers go to the CPU, unless the options place
// them. Throws an Error for a model or a draft that is unsupported or too large.
ModelPlan plan_model(const gguf::File& file, const MemoryOptions& memory,
                     const DraftOptions& speculation, int64_t ram_bytes,
                     std::optional<int64_t> gpu_bytes = {});

}  // namespace ternd
