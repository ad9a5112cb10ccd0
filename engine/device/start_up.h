#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "kernels/backend.h"
#include "kernels/checks/check.h"

namespace ternd {

// Gives a back end once every check has passed, each on one of its own. Throws
// an Error that gives the reason, and names the check if one fails.
std::unique_ptr<Backend> start_device(std::string_view name,
                                      const std::function<std::unique_ptr<Backend>()>& make_backend,
                                      std::span<const checks::Check> checks);

}  // namespace ternd
