#pragma once

#include <cstdint>
#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/step.h"
#include "kernels/cuda/stream.h"

// The Backend's operations for encoders, other than products.
namespace ternd::cuda {

void add_table_rows(Stream& stream, Rows table, std::span<const int32_t> indices, Rows output);
void normalise(Stream& stream, Rows rows, const LayerNorm& norm);
void attend_within_runs(Stream& stream, const Batch& batch, const EncoderHeads& heads, Rows output);
void average_runs(Stream& stream, const Step& step, Rows from, Rows to);

}  // namespace ternd::cuda
