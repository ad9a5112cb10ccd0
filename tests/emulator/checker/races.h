#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/emulator/scheduler.h"

namespace ternd::emulator {

// Finds two threads that touch one byte of shared memory with no barrier between them, whatever the
// order in which they ran. Only __syncthreads and __syncwarp count: a shuffle orders no memory.
class Races {
 public:
  void resize(size_t bytes);

  void block_barrier() { last_block_barrier_ = ++now_; }
  void warp_barrier(int warp, uint32_t lanes);

  // Records an access, and describes the earlier one that it races with, if any.
  const char* access(int thread, size_t first_byte, size_t bytes, Access access);

 private:
  using Time = uint64_t;  // counts barriers

  // The accesses of one kind since the last block barrier. Once two warps have made them, lanes no
  // longer matter.
  struct Touches {
    Time last = 0;
    uint32_t warps = 0;
    uint32_t lanes = 0;
  };

  uint32_t unordered_lanes(const Touches& touches, int thread) const;
  bool is_unordered(const Touches& touches, int thread) const;
  void record(Touches& touches, int thread) const;

  Time now_ = 0;
  Time last_block_barrier_ = 0;
  std::array<Time, kMostThreads / kLanes> last_whole_warp_barriers_{};
  std::array<std::array<Time, kLanes>, kMostThreads> last_meetings_{};  // [thread][lane]
  std::vector<std::array<Touches, 3>> bytes_;                           // [byte][access]
};

}  // namespace ternd::emulator
