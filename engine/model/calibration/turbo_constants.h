#pragma once

#include <span>

#include "engine/architectures/rope.h"
#include "engine/base/sha256.h"
#include "kernels/backend.h"

namespace ternd {

// Uploads the angles by which RoPE turns the key bias, for sequences of up to `context` tokens. All
// the layers on a device share them.
KeyBias upload_bias_angles(const RopeConfig& rope, std::span<const float> frequencies, int context,
                           Backend& backend);

// Gives a layer of a turbo cache the constants of the plain codec: no bias, and scales of 1.
void add_neutral_constants(KvLayer& cache, const KeyBias& angles, Backend& backend);

// Fits a layer's constants to the heads of one sequence, from its first token on.
// Returns a digest of the constants.
Sha256 fit_constants(const AttentionInput& heads, KvLayer& cache, Backend& backend);

}  // namespace ternd
