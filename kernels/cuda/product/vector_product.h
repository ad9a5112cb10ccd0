#pragma once

#include <span>

#include "kernels/cuda/product/operands.h"
#include "kernels/cuda/stream.h"

// Products of one token, each a single launch that prepares its own input.
namespace ternd::cuda {

// Whether one block of threads can hold its input and the dot products of one panel.
bool fits_vector_product(const Gpu& device, const Input& input, const ProductTask& task,
                         const Routing& routing = {});

// There are at most kMaxTasks tasks, of any types and bases.
//
// With routing there is one task, of quantized experts. If the routing has logits, the launch makes
// the choices, and the output is the chosen experts' side by side. If not, the input has a row for
// each choice, and the output gets the weighted sum of their products.
void multiply_vector(Stream& stream, const Input& input, std::span<const ProductTask> tasks,
                     const Routing& routing = {});

}  // namespace ternd::cuda
