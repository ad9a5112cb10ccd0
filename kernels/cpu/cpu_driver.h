#pragma once

#include "kernels/driver.h"

namespace ternd::cpu {

// It has one device, which is opened with at least one thread and the name of a usable kernel set.
Driver driver();

}  // namespace ternd::cpu
