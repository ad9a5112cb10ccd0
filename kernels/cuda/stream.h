#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/backend.h"
#include "kernels/cuda/cuda_backend.h"
#include "kernels/cuda/knobs.h"
#include "kernels/gpu/program.h"

namespace ternd::cuda {

template <typename T = std::byte>
T* address(Buffer buffer) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(buffer.allocation) + buffer.offset);
}

inline float* address(const Rows& rows) { return address<float>(rows.buffer); }

// Null if there is no buffer.
inline const float* floats_of(const std::optional<Buffer>& buffer) {
  return buffer ? address<float>(*buffer) : nullptr;
}

// A device's memory and its one queue of work.
//
// Launches are recorded, and start at the next flush, copy or wait. A list of launches runs as one
// CUDA graph, most cheaply if it has been seen before. So that decode steps repeat, a launch's grid
// and parameters should follow from the step's numbers of rows and runs alone: whatever depends on
// positions or pages is staged, and a fixed grid loops over it.
class Stream {
 public:
  explicit Stream(int device);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  const Gpu& device() const;

  // The memory is aligned to 256 bytes, and freed with the stream. Both functions throw
  // std::bad_alloc.
  std::byte* allocate(int64_t bytes);
  std::byte* allocate_pinned(int64_t bytes);
  std::optional<int64_t> free_bytes() const;

  // As Backend::borrow_memory. Scratch and staging memory stay as large as `work` made them.
  void borrow_memory(const std::function<void()>& work);

  // Memory for one operation, which the next call gives out again. An operation's need must be
  // bounded by the model's shape, whatever the context: more than kScratchBytes costs an
  // allocation.
  static constexpr int64_t kScratchBytes = int64_t{64} << 20;
  std::byte* scratch(int64_t bytes);

  // Copies values to the device, for the launches from now until `finish`. The copy's size is
  // rounded up to a power of two, so the addresses stay the same from step to step while the lists
  // grow.
  template <typename T>
  const T* stage(std::span<const T> values) {
    const Staged<T> staged = stage_array<T>(values.size());
    std::ranges::copy(values, staged.host);
    return staged.device;
  }

  // Staged memory that the host fills in itself, before the next flush. Kernels may write to their
  // copy.
  template <typename T>
  struct Staged {
    T* host = nullptr;
    T* device = nullptr;
  };
  template <typename T>
  Staged<T> stage_array(size_t count) {
    const Staged<std::byte> staged = stage_bytes(count * sizeof(T));
    return {reinterpret_cast<T*>(staged.host), reinterpret_cast<T*>(staged.device)};
  }

  // Pinned memory for kernels to write. `finish` hands it to `deliver`.
  using Delivery = std::function<void(const std::byte* bytes)>;
  std::byte* receive(int64_t bytes, Delivery deliver);

  // The following launches are this operation's, and follow the choices for its shape.
  void begin_operation(const Operation& operation);
  std::optional<int> tuned(KnobId knob) { return read(*settings_, knob); }
  std::optional<int> tuned(KnobId knob, const OperationShape& other) {
    return read(tuning_.of(other), knob);
  }
  Tuning& tuning() { return tuning_; }
  void set_profile(std::vector<OperationTime>* profile);

  // Whether the operation's launches may start early.
  bool starts_early();

  // Kernels call `launch` in device.cuh, which calls this.
  template <KernelParameters Parameters>
  void add(const void* kernel, Geometry geometry, Parameters parameters) {
    // CUDA would refuse an empty grid.
    if (geometry.blocks.x == 0 || geometry.blocks.y == 0 || geometry.blocks.z == 0) return;
    geometry.starts_early &= !program_.launches().empty() && starts_early();
    parameters.clock = next_clock();
    program_.add(kernel, geometry, parameters);
    ++launch_count_;
  }

  // The launches that have not started yet.
  Program& program() { return program_; }
  int64_t launch_count() const { return launch_count_; }  // since the stream was made

  // Copies between device and pinned memory.
  void copy(const void* from, void* to, int64_t bytes);

  // The same on a second queue, beside the launches. It does not flush, and waits for nothing.
  void start_copy(const void* from, void* to, int64_t bytes);

  // Later launches wait for those copies.
  void await_copies();

  // These copy from and to ordinary memory, by way of pinned memory. The ordinary memory is free
  // for other use when they return.
  void upload(std::span<const std::byte> from, void* to);
  void download(const void* from, std::span<std::byte> to);

  void flush();
  void wait();

  // Waits, delivers, and forgets what was staged.
  void finish();

 private:
  struct State;

  static std::optional<int> read(Tuning::Settings& settings, KnobId knob);
  Staged<std::byte> stage_bytes(size_t bytes);
  LaunchClock* next_clock();

  Program program_;
  int64_t launch_count_ = 0;
  Tuning tuning_{list_knobs()};
  Tuning::Settings* settings_ = &tuning_.of({});  // of the present operation
  std::unique_ptr<State> state_;
};

}  // namespace ternd::cuda
