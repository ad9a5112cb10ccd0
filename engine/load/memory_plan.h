#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "engine/architectures/model_spec.h"
#include "engine/base/error.h"
#include "engine/gguf/file.h"
#include "engine/model/device_layout.h"
#include "kernels/kv_layout.h"

namespace ternd {

struct RamTierSize {
  int64_t bytes = 0;
  bool may_shrink = true;
};

// What the user asked for. A value that is set never shrinks; an unset one shrinks to fit.
struct MemoryOptions {
  std::optional<int> context;
  CacheType key_type = CacheType::kF16;
  CacheType value_type = CacheType::kF16;
  std::optional<int64_t> cache_bytes;
  std::optional<int64_t> cache_tokens;
  int slots = 1;  // `cache_tokens` comes with room for the sequence pages and a snapshot of each
  std::optional<int64_t> reserve_bytes;  // left to the rest of the machine, or of the GPU

  // The rest apply only with a GPU.
  bool gpu_drives_display = false;  // which makes the default reserve larger
  std::optional<int> gpu_layers;    // the output head, and then the layers from the last one back
  std::optional<int> cpu_expert_layers;
  RamTierSize ram_tier;
};

// What a drafter takes.
struct DraftNeeds {
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  // A draft model has a pool of its own, of as many pages as the target's.
  int64_t own_page_bytes = 0;
  int own_state_pages = 0;
  // An MTP head adds to each of the target's pages, and to its state.
  int64_t shared_page_bytes = 0;
  int shared_state_blocks = 0;
};

// The part of a model's needs that its layout leaves to the CPU.
struct CpuNeeds {
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;
  int64_t page_bytes = 0;
};

// What a model takes on all its devices together, whatever their size.
struct MemoryNeeds {
  int64_t weight_bytes = 0;
  int64_t scratch_bytes = 0;  // activations and logits of the largest step
  int64_t page_bytes = 0;     // kPageTokens tokens of every attention layer
  int state_pages = 0;        // one sequence's recurrent state, or one snapshot of it
  int lead_pages = 0;         // of a turbo cache: a sequence's first tokens, precisely
  int tail_pages = 0;         // likewise its unfinished page
  int verified_rows = 0;      // that the scratch memory lets a step take back
  DraftNeeds draft;           // its guests are counted above too
  DeviceLayout layout;
  CpuNeeds cpu;

  // What a sequence takes however short it is.
  int sequence_pages() const {
    return std::max(state_pages + lead_pages + tail_pages, draft.own_state_pages);
  }
  int snapshot_pages() const { return std::max(state_pages, draft.own_state_pages); }

  // Of one page in each pool.
  int64_t total_page_bytes() const { return page_bytes + draft.own_page_bytes; }
};

struct MemoryPlan {
  MemoryNeeds needs;
  int context = 0;
  int pages = 0;
  int ram_tier_pages = 0;
};

struct DoesNotFit : Error {
  DoesNotFit(std::string what_is_short, const std::string& remedy)
      : Error(what_is_short + "; " + remedy), figures(std::move(what_is_short)) {}

  std::string figures;
};

// Throws an Error for types that cannot be combined, or cannot hold this model's heads.
KvLayout kv_layout(const ModelConfig& config, const MemoryOptions& options);

int64_t weight_bytes(const gguf::File& file, const ModelConfig& config, ModelPart part);

// A model that `verifies` can take back the last rows of a step.
MemoryNeeds memory_needs(const gguf::File& file, const ModelConfig& config,
                         const MemoryOptions& options, bool verifies = false,
                         const DraftNeeds& draft = {}, const DeviceLayout& layout = {});

// Throws an Error with the figures, and the flags that would help, if the model does not fit.
// With `gpu_bytes`, the main device is a GPU that has so much free.
MemoryPlan plan_memory(const MemoryNeeds& needs, const ModelConfig& config,
                       const MemoryOptions& options, int64_t ram_bytes,
                       std::optional<int64_t> gpu_bytes = {});

// For a plan on a GPU. Throws an Error if a size that may not shrink does not fit.
int plan_ram_tier(const MemoryPlan& plan, const RamTierSize& size, int64_t ram_bytes);

}  // namespace ternd
