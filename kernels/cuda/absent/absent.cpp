#include "kernels/cuda/cuda_backend.h"
#include "kernels/device_error.h"

namespace ternd::cuda {
namespace {

constexpr const char* kReason = "this ternd was built without CUDA";

}  // namespace

std::string built_for() { return {}; }

std::vector<Gpu> list_gpus() { throw DeviceError(kReason); }

std::unique_ptr<Backend> make_backend(int /*device*/) { throw DeviceError(kReason); }

}  // namespace ternd::cuda
