#pragma once

#include <memory>

#include "kernels/device_error.h"
#include "kernels/sycl/sycl_driver.h"

namespace ternd::test {

// Intel's runtime for CPUs, which comes with the compiler and is listed last.
inline DeviceInfo cpu_runtime() {
  const DeviceInfo last = sycl::list_devices().back();
  if (!last.shares_ram || last.compiles_late) throw DeviceError("SYCL has no device of type CPU");
  return last;
}

inline std::unique_ptr<Backend> open_cpu_runtime() {
  return sycl::make_backend(cpu_runtime().index);
}

}  // namespace ternd::test
