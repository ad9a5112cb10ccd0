#pragma once

#include <optional>

#include "kernels/backend.h"
#include "kernels/cuda/stream.h"

// The Backend's operations for vision towers.
namespace ternd::cuda {

void normalise_and_rotate(Stream& stream, Rows rows, int head_size, std::optional<Norm> norm,
                          std::optional<Rows> angles);
void attend_to_all(Stream& stream, const EncoderHeads& heads, Rows output);

}  // namespace ternd::cuda
