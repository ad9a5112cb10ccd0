#pragma once

#include <span>

#include "kernels/sampling.h"

namespace ternd::cpu {

// Draws from rows of logits without sorting the vocabulary. It owns its scratch memory, so each
// thread needs its own, and it allocates only when the vocabulary grows.
class Sampler {
 public:
  // May overwrite `logits`.
  SampledToken sample(std::span<float> logits, const SampleRequest& request);
};

}  // namespace ternd::cpu
