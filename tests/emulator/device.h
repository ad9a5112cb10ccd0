#pragma once

#include <array>
#include <mutex>
#include <string>

#include "tests/emulator/control.h"
#include "tests/emulator/kernels.h"
#include "tests/emulator/memory.h"

namespace ternd::emulator {

struct GraphMemory {
  int64_t bytes = 0;
  int64_t most_bytes = 0;  // that there have been at once
};

// What cudaSetDevice has chosen.
inline thread_local int current_card = 0;

// All the cards.
struct Device {
  std::mutex mutex;  // held through every call of the runtime
  Memory memory;
  Kernels kernels;
  std::array<GraphMemory, kMostCards> graphs;
  std::string failure;  // once it is set, every call fails
};

// Never destroyed, since static objects may hold streams.
inline Device& device() {
  static auto* only = new Device;
  return *only;
}

}  // namespace ternd::emulator
