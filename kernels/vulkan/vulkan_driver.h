#pragma once

#include "kernels/driver.h"

namespace ternd::vulkan {

// Every build has this row. docs/vulkan.md describes the back end.
Driver driver();

}  // namespace ternd::vulkan
