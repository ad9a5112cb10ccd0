#pragma once

#include "engine/gguf/metadata.h"
#include "engine/interface/request.h"
#include "server/config/config.h"

namespace ternd {

// The settings beat the model's general.sampling.* keys, which beat llama-server's defaults.
// A key of the model's that is out of range is passed over.
SamplingParams sampling_defaults(const SamplingOverrides& overrides,
                                 const gguf::Metadata& metadata);

}  // namespace ternd
