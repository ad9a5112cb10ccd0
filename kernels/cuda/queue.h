#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "kernels/cuda/cuda_backend.h"
#include "kernels/gpu/program.h"

namespace ternd::cuda {

// All that a Stream asks of a maker's runtime: memory, and work that runs in order. queue.cpp
// defines it for CUDA, and kernels/sycl for SYCL. Any call may throw a DeviceError.
class Queue {
 public:
  using Memory = std::unique_ptr<void, std::function<void(void*)>>;

  explicit Queue(int device);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  const Gpu& device() const { return device_; }

  // The memory is aligned to 256 bytes. Kernels reach pinned memory by the host's pointer. Throws
  // std::bad_alloc.
  Memory allocate(int64_t bytes, bool pinned);

  // As Backend::free_bytes.
  std::optional<int64_t> free_bytes() const;

  bool can_start_early() const;

  // Copies between device and pinned memory.
  void copy(const void* from, void* to, int64_t bytes);
  void run(const Program& program);
  void wait();

  // A copy that runs beside that work. What follows `await_copies` waits for all such copies.
  void start_copy(const void* from, void* to, int64_t bytes);
  void await_copies();

  // Waits for everything, and ignores a failure, of which a destructor has nobody left to tell.
  void drain() noexcept;

  // Frees whatever makes a program quicker to run again. Nothing may be running.
  void forget_programs();

 private:
  struct State;

  Gpu device_;
  std::unique_ptr<State> state_;
};

}  // namespace ternd::cuda
