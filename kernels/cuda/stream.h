#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "kernels/backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/program.h"

namespace ternd::cuda {

template <typename T = std::byte>
T* address(Buffer buffer) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(buffer.allocation) + buffer.offset);
}

inline float* address(const Rows& rows) { return address<float>(rows.buffer); }

// A device's memory and its one queue of work.
//
// Launches are recorded, and start at the next flush, copy or wait. A list of launches that has
// been seen before runs as one CUDA graph. So that decode steps repeat, a launch's grid and
// parameters should follow from the step's numbers of rows and runs alone: whatever depends on
// positions or pages is staged, and a fixed grid loops over it.
class Stream {
 public:
  explicit Stream(int device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  const DeviceInfo& device() const;

  // Aligned to 256 bytes, and freed with the stream. Both throw std::bad_alloc.
  std::byte* allocate(int64_t bytes);
  std::byte* allocate_pinned(int64_t bytes);
  int64_t free_bytes() const;

  // Room for one operation, which the next call gives out again. An operation's need must be
  // bounded by the model's shape, whatever the context: more than kScratchBytes costs an
  // allocation.
  static constexpr int64_t kScratchBytes = int64_t{64} << 20;
  std::byte* scratch(int64_t bytes);

  // A copy on the device, for the launches from now until `finish`. Its room is rounded up to a
  // power of two, so the addresses stay the same from step to step while the lists grow.
  template <typename T>
  const T* stage(std::span<const T> values) {
    return reinterpret_cast<const T*>(stage_bytes(std::as_bytes(values)));
  }

  // Pinned memory for kernels to write. `finish` hands it to `deliver`.
  using Delivery = std::function<void(const std::byte* bytes)>;
  std::byte* receive(int64_t bytes, Delivery deliver);

  // Kernels call `launch` in device.cuh.
  Program& program() { return program_; }

  // Between device, pinned and ordinary memory. An ordinary source has been read on return.
  void copy(const void* from, void* to, int64_t bytes);

  void flush();
  void wait();

  // Waits, delivers, and forgets what was staged.
  void finish();

 private:
  struct State;

  const std::byte* stage_bytes(std::span<const std::byte> bytes);

  Program program_;
  std::unique_ptr<State> state_;
};

}  // namespace ternd::cuda
