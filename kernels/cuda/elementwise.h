#pragma once

#include <cstdint>
#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/stream.h"

// The Backend's operations that only move or scale values. Pointers are the device's.
namespace ternd::cuda {

void compute_angles(Stream& stream, const Position* positions, Buffer frequencies, float magnitude,
                    Rows angles);
void concatenate(Stream& stream, std::span<const ProductInput> parts, Rows output);
void gate_with_sigmoid(Stream& stream, Rows values, Rows gates);
void gather_rows(Stream& stream, Rows from, const int32_t* rows, Rows to);

// A copy of 32-bit words that can be part of a graph, whatever its addresses.
void copy_words(Stream& stream, Buffer from, Buffer to, int64_t bytes);

}  // namespace ternd::cuda
