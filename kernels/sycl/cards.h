#pragma once

#include <atomic>
#include <string>

#include "kernels/sycl/api.h"
// SYCL's headers come first.
#include "kernels/cuda/cuda_backend.h"
#include "kernels/device_error.h"
#include "kernels/driver.h"

namespace ternd::sycl {

// An open device. It stays open until the process ends, so that its back ends share their kernels.
struct Card {
  api::device device;
  api::context context;
  DeviceInfo info;
  Gpu gpu;
  std::atomic<int64_t> allocated_bytes = 0;  // of its own memory, by this process

  int64_t free_bytes() const;
};

// Throws a DeviceError if there is no such device, or it cannot be used.
Card& open_card(int index);

// Turns SYCL's exceptions into ours. `doing` completes "SYCL failed while".
template <typename Work>
auto guarded(const char* doing, const Work& work) try {
  return work();
} catch (const api::exception& error) {
  throw DeviceError(std::string("SYCL failed while ") + doing + ": " + error.what());
}

}  // namespace ternd::sycl
