#pragma once

#include <optional>

#include "engine/gguf/metadata.h"
#include "engine/interface/request.h"

namespace ternd {

// What is unset here comes from the model.
struct SamplingOverrides {
  std::optional<float> temperature;
  std::optional<int> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
};

// The settings beat the model's general.sampling.* keys, which beat llama-server's defaults.
// A key of the model's that is out of range is passed over.
SamplingParams sampling_defaults(const SamplingOverrides& overrides,
                                 const gguf::Metadata& metadata);

}  // namespace ternd
