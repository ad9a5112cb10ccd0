#pragma once

#include <memory>
#include <vector>

#include "engine/load/device_choice.h"
#include "engine/load/loader.h"

// Values for LoadOptions::devices.
namespace ternd::test {

inline const DeviceInfo kTestGpu{.step_tokens = 512};

inline std::vector<OpenDevice> on_cpu(const CpuOptions& options = {.threads = 1}) {
  return {{cpu_device().info, open_device(cpu_device(), options)}};
}

// Any back end can stand in for a GPU.
inline std::vector<OpenDevice> on_gpu(const std::shared_ptr<Backend>& gpu,
                                      const DeviceInfo& info = kTestGpu) {
  return {{info, gpu}, on_cpu().front()};
}

}  // namespace ternd::test
