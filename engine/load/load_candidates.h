#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "engine/draft/draft_source.h"
#include "engine/load/memory_plan.h"

namespace ternd {

// One way to load a model into the memory at hand, which may not fit.
struct LoadCandidate {
  const gguf::File* file = nullptr;
  ModelConfig config;
  int64_t ram_bytes = 0;
  std::optional<int64_t> gpu_bytes;
  MemoryOptions options;  // with a GPU, whatever they do not place is on it
  DraftSource draft;
  bool verifies = false;

  DeviceLayout layout() const;

  MemoryPlan plan() const;                     // throws an Error that says why it does not fit
  std::optional<MemoryPlan> try_plan() const;  // or gives nothing

  // The first that fits of the choices that leave more to the CPU, experts before layers. One that
  // has room for a useful context is preferred.
  std::optional<LoadCandidate> spill() const;

  // Such as "--n-cpu-moe 12".
  std::string placement_flags() const;
};

// For a choice that does not fit: the changes of flags, each tried, with which it would.
std::string describe_remedies(const LoadCandidate& choice);

}  // namespace ternd
