#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "engine/gguf/file.h"
#include "engine/load/device_bytes.h"
#include "engine/load/loader.h"
#include "server/config/config.h"

namespace ternd {

// For a model that is loaded beside others.
struct SharedLoad {
  std::optional<DeviceBytes> allotment;  // if unset, it may take what is free
  std::stop_token stop;                  // makes the load throw
  std::shared_ptr<DiskTier> disk;
};

// Says so if the context is longer than the model was trained on or its RoPE is scaled for.
void warn_of_long_context(const ModelSpec& model, int context);

// Loads the weights as the settings ask, with a progress bar, and with `memory` in place of theirs.
LoadedModel load_with_memory(const gguf::File& file, const Config& config,
                             const MemoryOptions& memory, const SharedLoad& shared = {});

// Loads the weights for a command that does one job, and so needs no RAM tier and no projector.
LoadedModel load_weights(const gguf::File& file, const Config& config);

// As load_weights, and tunes the GPU again even if choices are stored for it.
LoadedModel load_and_tune(const gguf::File& file, const Config& config, double seconds, int rounds);

}  // namespace ternd
