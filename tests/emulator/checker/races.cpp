#include "tests/emulator/checker/races.h"

#include <bit>

namespace ternd::emulator {

void Races::resize(size_t bytes) {
  if (bytes > bytes_.size()) bytes_.resize(bytes);
}

void Races::warp_barrier(int warp, uint32_t lanes) {
  ++now_;
  if (lanes == kWholeWarp) {
    last_whole_warp_barriers_[warp] = now_;
    return;
  }
  for (uint32_t a = lanes; a != 0; a &= a - 1) {
    for (uint32_t b = lanes; b != 0; b &= b - 1) {
      last_meetings_[warp * kLanes + std::countr_zero(a)][std::countr_zero(b)] = now_;
    }
  }
}

inline uint32_t Races::unordered_lanes(const Touches& touches, int thread) const {
  if (touches.last < last_whole_warp_barriers_[thread / kLanes]) return 0;
  uint32_t lanes = touches.lanes & ~(1U << thread % kLanes);
  if (touches.last == now_) return lanes;
  for (uint32_t left = lanes; left != 0; left &= left - 1) {
    const int lane = std::countr_zero(left);
    if (touches.last < last_meetings_[thread][lane]) lanes &= ~(1U << lane);
  }
  return lanes;
}

inline bool Races::is_unordered(const Touches& touches, int thread) const {
  if (touches.last < last_block_barrier_) return false;
  return touches.warps != 1U << thread / kLanes || unordered_lanes(touches, thread) != 0;
}

inline void Races::record(Touches& touches, int thread) const {
  if (touches.last < last_block_barrier_) touches = {};
  touches = {now_, touches.warps | 1U << thread / kLanes,
             unordered_lanes(touches, thread) | 1U << thread % kLanes};
}

const char* Races::access(int thread, size_t first_byte, size_t bytes, Access access) {
  for (size_t i = first_byte; i < first_byte + bytes; ++i) {
    const auto& [reads, writes, atomics] = bytes_[i];
    if (is_unordered(writes, thread)) return "a race with another thread's write to shared memory";
    if (access != Access::kRead && is_unordered(reads, thread)) {
      return "a race with another thread's read of shared memory";
    }
    if (access != Access::kAtomic && is_unordered(atomics, thread)) {
      return "a race with another thread's atomic in shared memory";
    }
    record(bytes_[i][static_cast<int>(access)], thread);
  }
  return nullptr;
}

}  // namespace ternd::emulator
