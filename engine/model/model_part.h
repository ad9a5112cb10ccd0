#pragma once

#include "engine/load/memory_plan.h"
#include "engine/model/transformer.h"

namespace ternd {

// The layers that `part` describes, from the model's layer `first` on, for sequences of up to
// `context` tokens. `site` gives the device and the pool, and this fills in the rest.
Transformer make_part(const ModelConfig& part, int first, Weights weights, const KvLayout& layout,
                      const MemoryNeeds& needs, int context, Transformer::Site site);

}  // namespace ternd
