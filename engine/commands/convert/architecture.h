#pragma once

#include <vector>

#include "engine/architectures/model_spec.h"
#include "engine/commands/convert/json.h"
#include "engine/gguf/metadata.h"

namespace ternd::convert {

// The model that config.json describes.
struct SourceModel {
  ModelSpec spec;                    // its tensors are those that the checkpoint must have
  std::vector<float> rope_divisors;  // Llama 3's, one for each frequency; or none
};

// Reads config.json, and sets the architecture's keys. Throws an Error for any setting that would
// make the converted model compute something else than the original, or keep it from loading.
SourceModel convert_config(const Json& config, gguf::Metadata& metadata);

}  // namespace ternd::convert
