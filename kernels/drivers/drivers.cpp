#include "kernels/drivers/drivers.h"

#include "kernels/cpu/cpu_driver.h"
#include "kernels/cuda/cuda_driver.h"
#include "kernels/sycl/sycl_driver.h"
#include "kernels/vulkan/vulkan_driver.h"

namespace ternd {

std::span<const Driver> drivers() {
  static const Driver kDrivers[] = {
      cpu::driver(),
      cuda::driver(),
      vulkan::driver(),
      sycl::driver(),
  };
  return kDrivers;
}

}  // namespace ternd
