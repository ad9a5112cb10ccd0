#pragma once

// The CPU's back end. The files here spread each operation over a pool of threads, which call the
// kernels of one instruction set (kernel_set.h). The subfolders hold those kernels.

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/kernel_set.h"

namespace ternd::cpu {

class ThreadPool;

// The back end's operations are complete when they return.
std::unique_ptr<Backend> make_backend(const KernelSet& kernels, int threads);
std::unique_ptr<Backend> make_backend(const KernelSet& kernels, std::shared_ptr<ThreadPool> pool);

}  // namespace ternd::cpu
