#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/load/device_choice.h"
#include "kernels/checks/check.h"

namespace ternd {

struct StartedDevice {
  std::shared_ptr<Backend> backend;
  // Set if the device's results are right but their last bits depend on the batch. It names the
  // check that showed this.
  std::optional<std::string> inexactness;
};

// Opens a GPU once none of the checks, each on a fresh back end, has found a wrong value. Throws an
// Error that gives the reason, and names the check if one fails.
StartedDevice start_device(const Device& device, std::span<const checks::Check> checks);

}  // namespace ternd
