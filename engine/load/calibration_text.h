#pragma once

#include <vector>

#include "engine/gguf/metadata.h"
#include "kernels/types.h"

namespace ternd {

// At most `count` tokens of a built-in text, so that a cache's constants never depend on traffic.
std::vector<Token> calibration_tokens(const gguf::Metadata& metadata, int vocabulary, int count);

}  // namespace ternd
