#pragma once

#include "kernels/driver.h"
#include "kernels/os/os.h"

namespace ternd {

// `Driver::find_cards` for a driver that is tied to no maker. Asking its runtime would load every
// maker's library into a process that may need none.
inline CardSign find_any_cards(const std::filesystem::path& root) {
  return os::may_have_gpu(root) ? CardSign::kDeviceFiles : CardSign::kNone;
}

}  // namespace ternd
