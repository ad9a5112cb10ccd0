#pragma once

#include <functional>

#include "engine/draft/draft_source.h"
#include "engine/load/memory_plan.h"

namespace ternd {

// What a drafter adds to the memory of the model that it drafts for.
DraftNeeds draft_needs(const DraftSource& source, const ModelSpec& target,
                       const MemoryOptions& options, int step_tokens);

// The model that is drafted for.
struct DraftTarget {
  const ModelSpec& spec;
  const Weights& weights;
  const MemoryOptions& options;
  const MemoryPlan& memory;  // made with the drafter's needs
  ModelRunner& runner;
};

// Gives the target's runner its drafter. Throws an Error for weights that are damaged.
void load_drafter(const DraftSource& source, const DraftTarget& target,
                  const std::function<void(double fraction)>& on_progress);

}  // namespace ternd
