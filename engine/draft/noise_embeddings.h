#pragma once

#include <vector>

#include "engine/architectures/dflash.h"

namespace ternd {

// For a drafter that `has_noise_levels`: two rows of its width.
std::vector<float> read_noise_embeddings(const gguf::File& file, const DflashSpec& spec);

}  // namespace ternd
