#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>

#include "tests/emulator/control.h"

namespace ternd::emulator {

// Device and pinned allocations. Each reads as 0xff until written, takes up RAM only where it is
// touched, and lies between guard pages.
class Memory {
 public:
  enum class Kind { kDevice, kPinned };

  struct Allocation {
    Kind kind;
    int card;  // every card reaches pinned memory, as under unified addressing
    std::byte* start;
    size_t bytes;
    std::byte* pages;
    size_t page_bytes;
    mutable bool is_written = false;  // by any kernel; only the checker sets it

    bool holds(const void* pointer, size_t count) const {
      const size_t offset =
          reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(start);
      return offset <= bytes && count <= bytes - offset;
    }
  };

  Memory();

  void* allocate(Kind kind, int card, size_t bytes);
  bool release(Kind kind, void* start);
  size_t device_bytes(int card) const { return device_bytes_[card]; }

  // The allocation that `pointer` is in or beside; null for ordinary memory.
  const Allocation* find(const void* pointer) const;

  // Touching the memory of any other card is then a segmentation fault.
  static constexpr int kNoCard = -1;
  void show_only(int card);

 private:
  int filler_;                              // a file of 0xff, which allocations map copy-on-write
  std::map<uintptr_t, Allocation> by_end_;  // of the second guard page
  std::array<size_t, kMostCards> device_bytes_{};
  int shown_ = 0;
};

}  // namespace ternd::emulator
