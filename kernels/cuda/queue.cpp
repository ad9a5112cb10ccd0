#include "kernels/cuda/queue.h"

#include <new>
#include <string>
#include <vector>

#include "kernels/cuda/launcher.h"
#include "kernels/cuda/status.h"

namespace ternd::cuda {
namespace {

// From this CUDA version on, a graph keeps the early starts that it captures.
constexpr int kEarlyStartVersion = 12030;

using Handle = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, cudaError_t (*)(cudaStream_t)>;
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, cudaError_t (*)(cudaEvent_t)>;

Gpu find_device(int index) {
  const std::vector<Gpu> devices = list_gpus();
  if (index >= 0 && index < std::ssize(devices)) return devices[index];
  throw DeviceError("there is no GPU " + std::to_string(index) +
                    "; the last is cuda:" + std::to_string(devices.size() - 1));
}

// The current device belongs to the thread, and the thread that loads is not the one that steps.
void select(const Gpu& device) { require(cudaSetDevice(device.index), "opening the GPU"); }

Handle open_stream(const Gpu& device) {
  select(device);
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "opening the GPU");
  return {stream, cudaStreamDestroy};
}

Event make_event() {
  cudaEvent_t event = nullptr;
  require(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "opening the GPU");
  return {event, cudaEventDestroy};
}

}  // namespace

struct Queue::State {
  explicit State(const Gpu& device)
      : stream(open_stream(device)),
        copies(open_stream(device)),
        launcher(stream.get(), device.shared_bytes) {}

  Handle stream;
  Handle copies;
  Event copies_done = make_event();
  Launcher launcher;
};

Queue::Queue(int device) : device_(find_device(device)), state_(std::make_unique<State>(device_)) {}

Queue::~Queue() = default;

Queue::Memory Queue::allocate(int64_t bytes, bool pinned) {
  select(device_);
  void* start = nullptr;
  cudaError_t status = pinned ? cudaMallocHost(&start, bytes) : cudaMalloc(&start, bytes);
  if (!pinned && is_out_of_memory(status)) {
    wait();
    if (state_->launcher.drop_graphs()) status = cudaMalloc(&start, bytes);
  }
  // Drivers refuse to pin memory under several codes. A failed device says so at the next wait.
  if (pinned && status != cudaSuccess) {
    cudaGetLastError();
    throw std::bad_alloc();
  }
  if (is_out_of_memory(status)) throw std::bad_alloc();
  require(status, "allocating memory");
  return {start, pinned ? cudaFreeHost : cudaFree};
}

std::optional<int64_t> Queue::free_bytes() const {
  select(device_);
  return free_device_bytes();
}

bool Queue::can_start_early() const {
  return device_.architecture >= 90 && device_.driver >= kEarlyStartVersion &&
         CUDART_VERSION >= kEarlyStartVersion;
}

void Queue::copy(const void* from, void* to, int64_t bytes) {
  select(device_);
  require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, state_->stream.get()),
          "copying memory");
}

void Queue::run(const Program& program) {
  select(device_);
  state_->launcher.run(program);
}

void Queue::wait() {
  select(device_);
  require(cudaStreamSynchronize(state_->stream.get()), "running a step");
}

void Queue::start_copy(const void* from, void* to, int64_t bytes) {
  select(device_);
  require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, state_->copies.get()),
          "copying memory");
}

void Queue::await_copies() {
  select(device_);
  cudaEvent_t event = state_->copies_done.get();
  require(cudaEventRecord(event, state_->copies.get()), "copying memory");
  require(cudaStreamWaitEvent(state_->stream.get(), event, 0), "copying memory");
}

void Queue::drain() noexcept {
  cudaSetDevice(device_.index);
  cudaStreamSynchronize(state_->stream.get());
  cudaStreamSynchronize(state_->copies.get());
}

void Queue::forget_programs() { state_->launcher.drop_graphs(); }

}  // namespace ternd::cuda
