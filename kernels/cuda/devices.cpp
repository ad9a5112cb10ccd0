#include <string>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/status.h"
#include "kernels/os/os.h"

namespace ternd::cuda {
namespace {

// Left to itself, the driver loads a kernel at its first launch, when the cache may have taken the
// memory for it. The driver reads this variable as it starts, so it is set before `main`.
[[maybe_unused]] const bool kLoadsEveryKernel =
    os::set_environment_variable("CUDA_MODULE_LOADING", "EAGER");

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

// The runtime gives one error for a driver that is missing and for one that is too old.
std::string explain_driver() {
  const int driver = driver_version();
  int runtime = 0;
  cudaRuntimeGetVersion(&runtime);
  if (driver == 0) return "no NVIDIA driver is installed (libcuda.so.1 was not found)";
  return "the NVIDIA driver supports CUDA " + version_text(driver) +
         ", and this ternd was built with " + version_text(runtime) + "; update the driver";
}

Gpu describe(int index) {
  const auto attribute = [index](cudaDeviceAttr which) {
    int value = 0;
    require(cudaDeviceGetAttribute(&value, which, index), "describing a GPU");
    return value;
  };
  cudaDeviceProp properties{};
  require(cudaGetDeviceProperties(&properties, index), "describing a GPU");
  // The clock is in kHz, and data moves on both of its edges.
  const double transfers_per_second = 2e3 * attribute(cudaDevAttrMemoryClockRate);
  const int architecture = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                           attribute(cudaDevAttrComputeCapabilityMinor);
  return {.index = index,
          .name = properties.name,
          .place = "cuda:" + std::to_string(index) + ", sm_" + std::to_string(architecture),
          .architecture = architecture,
          .multiprocessors = attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          .memory_bytes = static_cast<int64_t>(properties.totalGlobalMem),
          .bytes_per_second = transfers_per_second * attribute(cudaDevAttrGlobalMemoryBusWidth) / 8,
          .driver = driver_version(),
          // The driver limits a kernel's time just where a screen would freeze.
          .drives_display = attribute(cudaDevAttrKernelExecTimeout) != 0};
}

}  // namespace

std::string built_for() { return TERND_CUDA_TARGETS; }

std::vector<Gpu> list_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) throw DeviceError(explain_driver());
  if (status != cudaErrorNoDevice) require(status, "looking for GPUs");
  if (count == 0) throw DeviceError("the NVIDIA driver shows no GPU to this process");
  std::vector<Gpu> devices;
  for (int index = 0; index < count; ++index) devices.push_back(describe(index));
  return devices;
}

}  // namespace ternd::cuda
