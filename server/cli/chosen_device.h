#pragma once

#include <optional>

#include "engine/load/start_up.h"
#include "kernels/cuda/cuda_backend.h"
#include "server/config/config.h"

namespace ternd {

// The GPU that the settings ask for, or that `auto` takes; nothing for the CPU. Throws an Error if
// it cannot be used.
std::optional<cuda::DeviceInfo> choose_gpu(const Config& config);

// Only throws that Error, so that it comes before a long download.
void check_device(const Config& config);

enum class StartUpChecks { kRun, kSkip };

// Starts that GPU, or else gives no back end and logs what the CPU ignores.
StartedDevice start_gpu(const Config& config, StartUpChecks start_up);

}  // namespace ternd
