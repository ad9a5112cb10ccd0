#pragma once

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/kernel_set.h"

namespace ternd::cpu {

// Its operations are done when they return.
std::unique_ptr<Backend> make_backend(const KernelSet& kernels, int threads);

}  // namespace ternd::cpu
