#pragma once

#include <span>
#include <string>
#include <vector>

#include "tests/emulator/kernels.h"

namespace ternd::emulator {

struct Launch {
  const Kernel* kernel;
  dim3 blocks;
  int threads;
  size_t shared_bytes;
  bool starts_early;
  std::vector<std::max_align_t> parameters;
};

// Runs one block at a time, and each warp as far as it can go. Gives the reason if it failed.
std::string run(const Launch& launch);

// Follows the running block.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void begin_launch(const Launch& launch, std::span<const std::span<std::byte>> shared) = 0;
  virtual void end_launch() = 0;
  virtual void begin_block() = 0;
  virtual void block_barrier() = 0;
  virtual void warp_barrier(int warp, uint32_t lanes) = 0;
  virtual void access(int thread, const void* address, size_t bytes, Access access) = 0;
};

void set_observer(Observer& only);

// Whether the running thread may still be ahead of the launch before.
bool is_early();

bool is_on_own_stack(const void* address);

}  // namespace ternd::emulator
