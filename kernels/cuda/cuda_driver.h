#pragma once

#include "kernels/driver.h"

namespace ternd::cuda {

// Every build has this row. Without the toolkit it can only look for cards.
Driver driver();

}  // namespace ternd::cuda
