#pragma once

#include <mutex>
#include <string>

#include "tests/emulator/kernels.h"
#include "tests/emulator/memory.h"

namespace ternd::emulator {

struct Device {
  std::mutex mutex;  // held through every call of the runtime
  Memory memory;
  Kernels kernels;
  int64_t graph_bytes = 0;
  int64_t most_graph_bytes = 0;  // that there have been at once
  std::string failure;           // once it is set, every call fails
};

// Never destroyed, since static objects may hold streams.
inline Device& device() {
  static auto* only = new Device;
  return *only;
}

}  // namespace ternd::emulator
