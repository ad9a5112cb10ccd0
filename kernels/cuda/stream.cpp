#include "kernels/cuda/stream.h"

#include <algorithm>
#include <map>
#include <new>
#include <vector>

#include "kernels/cuda/launcher.h"
#include "kernels/cuda/status.h"
#include "kernels/cuda/step_arena.h"

namespace ternd::cuda {
namespace {

// These hold a step of 64 sequences at full context, each with a grammar's mask.
constexpr int64_t kStagedBytes = int64_t{8} << 20;
constexpr int64_t kReceivedBytes = int64_t{1} << 20;

// The driver rounds each large allocation up to 2 MiB, which over a model's matrices would waste
// hundreds of MiB. So a size that keeps coming, as one does in every layer, is allocated by fours.
constexpr int64_t kSmallestGrouped = int64_t{1} << 20;
constexpr int64_t kLargestGrouped = int64_t{32} << 20;
constexpr int kGroupBuffers = 4;
constexpr int64_t kAlignment = 256;

struct SizeClass {
  int buffers = 0;
  std::byte* group = nullptr;
};

using Memory = std::unique_ptr<void, cudaError_t (*)(void*)>;
using Queue = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, cudaError_t (*)(cudaStream_t)>;

DeviceInfo find_device(int index) {
  const std::vector<DeviceInfo> devices = list_devices();
  if (index >= 0 && index < std::ssize(devices)) return devices[index];
  throw DeviceError("there is no GPU " + std::to_string(index) +
                    "; the last is cuda:" + std::to_string(devices.size() - 1));
}

// The current device belongs to the thread, and the thread that loads is not the one that steps.
void select(const DeviceInfo& device) { require(cudaSetDevice(device.index), "opening the GPU"); }

Queue open_queue(const DeviceInfo& device) {
  select(device);
  cudaStream_t queue = nullptr;
  require(cudaStreamCreateWithFlags(&queue, cudaStreamNonBlocking), "opening the GPU");
  return {queue, cudaStreamDestroy};
}

}  // namespace

struct Stream::State {
  explicit State(int index) : device(find_device(index)) {}

  std::byte* allocate(int64_t bytes, bool pinned) {
    select(device);
    void* start = nullptr;
    const size_t size = std::max<int64_t>(bytes, 1);
    const cudaError_t status = pinned ? cudaMallocHost(&start, size) : cudaMalloc(&start, size);
    // Drivers refuse to pin memory under several codes. A failed device says so at the next wait.
    if (pinned && status != cudaSuccess) {
      cudaGetLastError();
      throw std::bad_alloc();
    }
    if (is_out_of_memory(status)) throw std::bad_alloc();
    require(status, "allocating memory");
    memory.emplace_back(start, pinned ? cudaFreeHost : cudaFree);
    return static_cast<std::byte*>(start);
  }

  void copy(const void* from, void* to, int64_t bytes) const {
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue.get()), "copying memory");
  }

  DeviceInfo device;
  Queue queue = open_queue(device);
  std::vector<Memory> memory;
  std::map<int64_t, SizeClass> size_classes;
  Launcher launcher{queue.get(), device.shared_bytes};
  std::span<std::byte> scratch{allocate(kScratchBytes, false), kScratchBytes};
  StepArena staged{kStagedBytes, [this](int64_t bytes) {
                     return StepArena::Place{allocate(bytes, true), allocate(bytes, false)};
                   }};
  // Under unified addressing, a kernel reaches pinned memory by the host's pointer.
  StepArena received{kReceivedBytes, [this](int64_t bytes) {
                       std::byte* start = allocate(bytes, true);
                       return StepArena::Place{start, start};
                     }};
  std::vector<std::pair<const std::byte*, Delivery>> deliveries;
};

Stream::Stream(int device) : state_(std::make_unique<State>(device)) {}

// A device that has failed fails these too, and there is nobody left to tell.
Stream::~Stream() {
  cudaSetDevice(state_->device.index);
  cudaStreamSynchronize(state_->queue.get());
}

const DeviceInfo& Stream::device() const { return state_->device; }

std::byte* Stream::allocate(int64_t bytes) {
  if (bytes < kSmallestGrouped || bytes > kLargestGrouped) return state_->allocate(bytes, false);
  const int64_t size = round_up(bytes, kAlignment);
  auto& [buffers, group] = state_->size_classes[size];
  const bool is_alone = buffers < kGroupBuffers;
  const int place = is_alone ? 0 : buffers % kGroupBuffers;
  if (place == 0) group = state_->allocate(is_alone ? size : kGroupBuffers * size, false);
  ++buffers;
  return group + place * size;
}

std::byte* Stream::allocate_pinned(int64_t bytes) { return state_->allocate(bytes, true); }

int64_t Stream::free_bytes() const {
  select(state_->device);
  size_t free = 0;
  size_t total = 0;
  require(cudaMemGetInfo(&free, &total), "measuring free memory");
  return static_cast<int64_t>(free);
}

// Recorded launches and graphs may still use the old room, so it is kept.
std::byte* Stream::scratch(int64_t bytes) {
  std::span<std::byte>& room = state_->scratch;
  if (bytes > std::ssize(room)) {
    const int64_t size = round_up(bytes, kScratchBytes);
    room = {allocate(size), static_cast<size_t>(size)};
  }
  return room.data();
}

const std::byte* Stream::stage_bytes(std::span<const std::byte> bytes) {
  const StepArena::Place place = state_->staged.take(bytes.size());
  std::ranges::copy(bytes, place.host);
  return place.device;
}

std::byte* Stream::receive(int64_t bytes, Delivery deliver) {
  const StepArena::Place place = state_->received.take(bytes);
  state_->deliveries.emplace_back(place.host, std::move(deliver));
  return place.device;
}

void Stream::copy(const void* from, void* to, int64_t bytes) {
  flush();
  if (bytes > 0) state_->copy(from, to, bytes);
}

void Stream::flush() {
  select(state_->device);
  if (program_.launches().empty()) return;
  state_->staged.send_new([this](const StepArena::Place& place, int64_t bytes) {
    state_->copy(place.host, place.device, bytes);
  });
  state_->launcher.run(program_);
  program_.clear();
}

void Stream::wait() {
  flush();
  require(cudaStreamSynchronize(state_->queue.get()), "running a step");
}

void Stream::finish() {
  wait();
  for (const auto& [bytes, deliver] : state_->deliveries) deliver(bytes);
  state_->deliveries.clear();
  state_->staged.reset();
  state_->received.reset();
}

}  // namespace ternd::cuda
