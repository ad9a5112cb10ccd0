#pragma once

#include <span>

#include "engine/load/memory_plan.h"

namespace ternd {

// A model that is to be divided among several GPUs.
struct DealtModel {
  const gguf::File& file;
  const ModelSpec& spec;
  const MemoryOptions& options;
  const DraftNeeds& draft;
  bool verifies = false;
  bool main_reads_embedding = false;  // for its output head, or for a drafter
  int64_t projector_bytes = 0;        // on the main device
};

// Divides the main device's stage among all the GPUs: by their shares if they have any, and
// otherwise so that the pool can have the most pages. A GPU that gets no layer gets no stage,
// unless it is the main one.
DeviceLayout deal_layers(const DealtModel& model, DeviceLayout layout,
                         std::span<const DeviceMemory> devices);

}  // namespace ternd
