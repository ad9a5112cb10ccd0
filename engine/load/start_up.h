#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "kernels/backend.h"
#include "kernels/checks/check.h"

namespace ternd {

struct StartedDevice {
  std::shared_ptr<Backend> backend;
  // Set if its results are right but their last bits depend on the batch: the check that shows it.
  std::optional<std::string> inexactness;
};

// Gives a back end once no check has found a wrong value, each on one of its own. Throws an Error
// that gives the reason, and names the check if one fails.
StartedDevice start_device(std::string_view name,
                           const std::function<std::unique_ptr<Backend>()>& make_backend,
                           std::span<const checks::Check> checks);

}  // namespace ternd
