#pragma once

#include <span>

#include "kernels/cuda/product/operands.h"
#include "kernels/cuda/stream.h"

// Products of one token, each a single launch that prepares its own input.
namespace ternd::cuda {

// Whether its input and the dot products of one panel fit in shared memory.
bool fits_vector_product(const DeviceInfo& device, const Input& input, const Job& job,
                         const Routing& routing = {});

// At most kMaxJobs, of any types and bases.
//
// With routing there is one job, of quantized experts. If the routing has logits, the launch makes
// the choices, and the output is the chosen experts' side by side. If not, the input has a row for
// each choice, and their weighted products are added to the output.
void multiply_vector(Stream& stream, const Input& input, std::span<const Job> jobs,
                     const Routing& routing = {});

}  // namespace ternd::cuda
