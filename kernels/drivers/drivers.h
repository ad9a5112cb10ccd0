#pragma once

// The list of drivers. Code outside kernels/ reaches every device through it, so a new kind of
// device is a folder beside cpu/ and cuda/, and one more row in drivers.cpp.

#include <span>

#include "kernels/driver.h"

namespace ternd {

// The CPU comes first, and then the drivers of GPUs, in the order in which they are preferred. The
// list includes those that this build leaves out.
std::span<const Driver> drivers();

}  // namespace ternd
