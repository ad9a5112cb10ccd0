#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <string>

#include "kernels/device_error.h"

namespace ternd::cuda {

// `doing` completes "CUDA failed while".
inline void require(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  throw DeviceError(std::string("CUDA failed while ") + doing + ": " + cudaGetErrorString(status) +
                    " (" + cudaGetErrorName(status) + ")");
}

// This is the one error that leaves the device usable, so it is cleared.
inline bool is_out_of_memory(cudaError_t status) {
  if (status != cudaErrorMemoryAllocation) return false;
  cudaGetLastError();
  return true;
}

// Measures the thread's current device.
inline int64_t free_device_bytes() {
  size_t free = 0;
  size_t total = 0;
  require(cudaMemGetInfo(&free, &total), "measuring free memory");
  return static_cast<int64_t>(free);
}

}  // namespace ternd::cuda
