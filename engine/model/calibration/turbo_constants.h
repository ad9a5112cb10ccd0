#pragma once

#include <span>

#include "engine/architectures/model_spec.h"
#include "kernels/backend.h"

namespace ternd {

// Gives every layer of a turbo cache the constants of the plain codec, and RoPE's angles for
// `context` tokens. The first layer starts at the pool's start.
void add_neutral_constants(std::span<KvLayer> caches, const RopeConfig& rope,
                           std::span<const float> frequencies, int context, Backend& backend);

// Fits a layer's constants to the heads of one sequence, from its first token on.
void fit_constants(const AttentionInput& heads, KvLayer& cache, Backend& backend);

}  // namespace ternd
