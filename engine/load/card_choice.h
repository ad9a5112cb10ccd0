#pragma once

// Decides how many of the machine's GPUs `auto` gives a model.

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/load/device_choice.h"
#include "engine/load/model_plan.h"

namespace ternd {

// A model, and how it is asked for.
struct AskedModel {
  const gguf::File& file;
  MemoryOptions memory;
  DraftOptions draft;
  ProjectorOptions projector;
};

// Gives what a model may take of a device's memory. For a GPU that cannot be opened, that is 0.
struct MemoryGauge {
  std::function<int64_t(const Device&)> bytes;
  bool is_allotted = false;  // as in DeviceMemory
};

// The devices of a plan: these, and then the CPU if they are GPUs.
std::vector<Device> with_cpu(std::vector<Device> devices);
std::vector<DeviceMemory> measure_devices(const std::vector<Device>& devices,
                                          const MemoryGauge& gauge);

// Gives nothing unless the model fits on these GPUs with a useful context, and with no more on the
// CPU than was asked for.
std::optional<ModelPlan> plan_if_roomy(const AskedModel& model, const std::vector<Device>& cards,
                                       const MemoryGauge& gauge);

// The devices of a choice that a model is to have, the main one first. If it may choose, that is
// one GPU on which it has such a plan, or else the fewest that do, or else all. To measure a GPU
// takes some of its memory for good, so the others are left alone if the main one will do.
std::vector<Device> choose_cards(const DeviceChoice& choice, const AskedModel& model,
                                 const MemoryGauge& gauge);

}  // namespace ternd
