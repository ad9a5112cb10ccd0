#pragma once

#include <span>

#include "engine/load/model_plan.h"

namespace ternd {

// `plan_model` for an encoder, which has no pages, and is whole on one device: the main one, or the
// CPU if the options leave it no layer there or, without such options, it does not fit there.
ModelPlan plan_encoder(const gguf::File& file, const ModelSpec& model, const MemoryOptions& options,
                       std::span<const DeviceMemory> devices);

// What an encoder takes on the device with this index, for inputs of at most `context` tokens.
MemoryNeeds encoder_needs(const gguf::File& file, const ModelSpec& model, int context, int device,
                          int devices);

}  // namespace ternd
