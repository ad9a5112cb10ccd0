#pragma once

#include "engine/gguf/file.h"
#include "engine/load/loader.h"
#include "server/config/config.h"

namespace ternd {

// Loads the weights as the settings ask, with a progress bar, and with `memory` in place of theirs.
LoadedModel load_with_memory(const gguf::File& file, const Config& config,
                             const MemoryOptions& memory);

// Loads the weights for a command that does one job, and so needs no RAM tier.
LoadedModel load_weights(const gguf::File& file, const Config& config);

// As load_weights, and tunes the GPU again even if choices are stored for it.
LoadedModel load_and_tune(const gguf::File& file, const Config& config, double seconds, int rounds);

}  // namespace ternd
