#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace ternd::emulator {

// Device and pinned allocations. Each reads as 0xff until written, takes up RAM only where it is
// touched, and lies between guard pages.
class Memory {
 public:
  enum class Kind { kDevice, kPinned };

  struct Allocation {
    Kind kind;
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

  void* allocate(Kind kind, size_t bytes);
  bool release(Kind kind, void* start);
  size_t device_bytes() const { return device_bytes_; }

  // The allocation that `pointer` is in or beside; null for ordinary memory.
  const Allocation* find(const void* pointer) const;

  // While device memory is hidden, touching it is a segmentation fault.
  void set_hidden(bool hidden);

 private:
  int filler_;                              // a file of 0xff, which allocations map copy-on-write
  std::map<uintptr_t, Allocation> by_end_;  // of the second guard page
  size_t device_bytes_ = 0;
  bool hidden_ = false;
};

}  // namespace ternd::emulator
