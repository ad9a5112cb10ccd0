#pragma once

#include <functional>
#include <memory>

#include "engine/draft/draft_source.h"
#include "engine/load/memory_plan.h"
#include "engine/model/model_runner.h"

namespace ternd {

// What a drafter adds to the memory of the target that `config` describes.
DraftNeeds draft_needs(const DraftSource& source, const ModelConfig& config,
                       const MemoryOptions& options, int step_tokens);

// The model that is drafted for.
struct DraftTarget {
  const ModelConfig& config;
  const Weights& weights;
  const MemoryOptions& options;
  const MemoryPlan& memory;  // with the drafter's needs
  ModelRunner& runner;
};

// Gives the target's runner its drafter. Throws an Error for weights that are damaged.
void load_drafter(const DraftSource& source, const DraftTarget& target,
                  const std::function<void(double fraction)>& on_progress);

}  // namespace ternd
