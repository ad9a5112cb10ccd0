#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "kernels/cuda/cuda_backend.h"

namespace ternd {

struct DeviceRequest {
  enum class Kind { kAuto, kCpu, kCuda };

  Kind kind = Kind::kAuto;
  int index = 0;  // of the GPU
};

// What there is to choose from.
struct DeviceSurvey {
  std::filesystem::path root = "/";  // of /sys, /dev and /proc
  // As cuda::list_devices. Empty in a build without CUDA.
  std::function<std::vector<cuda::DeviceInfo>()> list_gpus;
};

struct DeviceChoice {
  std::optional<cuda::DeviceInfo> gpu;  // nothing for the CPU
  std::string warning;                  // why a card that the machine has goes unused
};

// Throws an Error with the reason if the GPU that was asked for cannot be used. To ask for `auto`
// is to ask for any NVIDIA GPU that is present.
DeviceChoice choose_device(const DeviceRequest& request, const DeviceSurvey& survey);

}  // namespace ternd
