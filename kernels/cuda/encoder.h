#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"

// The Backend's operations for encoders and vision towers, other than products.
namespace ternd::cuda {

void add_table_rows(Stream& stream, Rows table, std::span<const int32_t> indices, Rows output);
void normalise(Stream& stream, Rows rows, const LayerNorm& norm);
void attend_within_runs(Stream& stream, const Batch& batch, const EncoderHeads& heads, Rows output);
void average_runs(Stream& stream, const Step& step, Rows from, Rows to);
void normalise_and_rotate(Stream& stream, Rows rows, int head_size, std::optional<Norm> norm,
                          std::optional<Rows> angles);

// Backend::attend_to_all, for a device without tensor cores.
void attend_to_all_in_floats(Stream& stream, const EncoderHeads& heads, Rows output);

}  // namespace ternd::cuda
