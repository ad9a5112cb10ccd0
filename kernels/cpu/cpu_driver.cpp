#include "kernels/cpu/cpu_driver.h"

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/kernel_choice.h"

namespace ternd::cpu {
namespace {

std::vector<DeviceInfo> list_cpu() {
  return {{.name = "CPU", .shares_ram = true, .step_tokens = 256}};
}

std::unique_ptr<Backend> open_cpu(int /*index*/, const CpuOptions& options) {
  return make_backend(named_kernels(usable_kernels(), options.kernels), options.threads);
}

}  // namespace

Driver driver() { return {.name = "cpu", .title = "CPU", .list = list_cpu, .open = open_cpu}; }

}  // namespace ternd::cpu
