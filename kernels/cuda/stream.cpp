#include "kernels/cuda/stream.h"

#include <algorithm>
#include <map>
#include <new>
#include <utility>
#include <vector>

#include "kernels/cuda/launcher.h"
#include "kernels/cuda/status.h"
#include "kernels/gpu/launch_timer.h"
#include "kernels/gpu/step_arena.h"

namespace ternd::cuda {
namespace {

// These hold a step of 64 sequences at full context, each with a grammar's mask.
constexpr int64_t kStagedBytes = int64_t{8} << 20;
constexpr int64_t kReceivedBytes = int64_t{1} << 20;

// Uploads and downloads pass through this much pinned memory.
constexpr int64_t kTransferBytes = int64_t{8} << 20;

// From this CUDA version on, a graph keeps the early starts that it captures.
constexpr int kEarlyStartVersion = 12030;

// The driver rounds each large allocation up to 2 MiB, which over a model's matrices would waste
// hundreds of MiB. So a size that recurs, as one does in every layer, is allocated four buffers at
// a time.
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
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, cudaError_t (*)(cudaEvent_t)>;

Gpu find_device(int index) {
  const std::vector<Gpu> devices = list_gpus();
  if (index >= 0 && index < std::ssize(devices)) return devices[index];
  throw DeviceError("there is no GPU " + std::to_string(index) +
                    "; the last is cuda:" + std::to_string(devices.size() - 1));
}

// The current device belongs to the thread, and the thread that loads is not the one that steps.
void select(const Gpu& device) { require(cudaSetDevice(device.index), "opening the GPU"); }

Queue open_queue(const Gpu& device) {
  select(device);
  cudaStream_t queue = nullptr;
  require(cudaStreamCreateWithFlags(&queue, cudaStreamNonBlocking), "opening the GPU");
  return {queue, cudaStreamDestroy};
}

Event make_event() {
  cudaEvent_t event = nullptr;
  require(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "opening the GPU");
  return {event, cudaEventDestroy};
}

}  // namespace

struct Stream::State {
  explicit State(int index) : device(find_device(index)) {}

  // Allocates for the stream's own use.
  std::byte* allocate(int64_t bytes, bool pinned) { return allocate(bytes, pinned, own_memory); }

  std::byte* allocate(int64_t bytes, bool pinned, std::vector<Memory>& owner) {
    select(device);
    void* start = nullptr;
    const size_t size = std::max<int64_t>(bytes, 1);
    cudaError_t status = pinned ? cudaMallocHost(&start, size) : cudaMalloc(&start, size);
    if (!pinned && is_out_of_memory(status)) {
      require(cudaStreamSynchronize(queue.get()), "running a step");
      if (launcher.drop_graphs()) status = cudaMalloc(&start, size);
    }
    // Drivers refuse to pin memory under several codes. A failed device says so at the next wait.
    if (pinned && status != cudaSuccess) {
      cudaGetLastError();
      throw std::bad_alloc();
    }
    if (is_out_of_memory(status)) throw std::bad_alloc();
    require(status, "allocating memory");
    owner.emplace_back(start, pinned ? cudaFreeHost : cudaFree);
    return static_cast<std::byte*>(start);
  }

  void copy(const void* from, void* to, int64_t bytes) const {
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue.get()), "copying memory");
  }

  Gpu device;
  Queue queue = open_queue(device);
  Queue copy_queue = open_queue(device);
  Event copies_done = make_event();
  bool has_new_copies = false;  // on that queue, which the launches do not wait for yet
  std::vector<Memory> own_memory;
  std::vector<Memory> given_memory;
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
  std::byte* transfer = allocate(kTransferBytes, true);
  int64_t transfer_used = 0;  // by copies that may not have run yet
  std::optional<LaunchTimer> timer;
  std::vector<OperationTime>* profile = nullptr;
};

Stream::Stream(int device) : state_(std::make_unique<State>(device)) {}

// A device that has failed fails these too, and there is nobody left to tell.
Stream::~Stream() {
  cudaSetDevice(state_->device.index);
  cudaStreamSynchronize(state_->queue.get());
  cudaStreamSynchronize(state_->copy_queue.get());
}

const Gpu& Stream::device() const { return state_->device; }

std::byte* Stream::allocate(int64_t bytes) {
  const auto give = [&](int64_t size) {
    return state_->allocate(size, false, state_->given_memory);
  };
  if (bytes < kSmallestGrouped || bytes > kLargestGrouped) return give(bytes);
  const int64_t size = round_up(bytes, kAlignment);
  auto& [buffers, group] = state_->size_classes[size];
  const bool is_alone = buffers < kGroupBuffers;
  const int place = is_alone ? 0 : buffers % kGroupBuffers;
  if (place == 0) group = give(is_alone ? size : kGroupBuffers * size);
  ++buffers;
  return group + place * size;
}

std::byte* Stream::allocate_pinned(int64_t bytes) {
  return state_->allocate(bytes, true, state_->given_memory);
}

int64_t Stream::free_bytes() const {
  select(state_->device);
  return free_device_bytes();
}

void Stream::borrow_memory(const std::function<void()>& work) {
  std::vector<Memory>& given = state_->given_memory;
  const auto kept = std::ssize(given);
  std::map<int64_t, SizeClass> kept_classes = std::exchange(state_->size_classes, {});
  work();
  await_copies();
  finish();
  state_->launcher.drop_graphs();
  given.erase(given.begin() + kept, given.end());
  state_->size_classes = std::move(kept_classes);
}

// Recorded launches and graphs may still use the old scratch memory, so it is kept.
std::byte* Stream::scratch(int64_t bytes) {
  std::span<std::byte>& memory = state_->scratch;
  if (bytes > std::ssize(memory)) {
    const int64_t size = round_up(bytes, kScratchBytes);
    memory = {state_->allocate(size, false), static_cast<size_t>(size)};
  }
  return memory.data();
}

Stream::Staged<std::byte> Stream::stage_bytes(size_t bytes) {
  const StepArena::Place place = state_->staged.take(bytes);
  return {place.host, place.device};
}

std::byte* Stream::receive(int64_t bytes, Delivery deliver) {
  const StepArena::Place place = state_->received.take(bytes);
  state_->deliveries.emplace_back(place.host, std::move(deliver));
  return place.device;
}

void Stream::begin_operation(const Operation& operation) {
  settings_ = &tuning_.of(operation.shape);
  if (state_->profile != nullptr) state_->timer->begin_operation(operation);
}

std::optional<int> Stream::read(Tuning::Settings& settings, KnobId knob) {
  Tuning::Setting& setting = settings[static_cast<int>(knob)];
  setting.was_read = true;
  return setting.value;
}

bool Stream::starts_early() {
  const Gpu& device = state_->device;
  return device.architecture >= 90 &&
         std::min(device.driver, CUDART_VERSION) >= kEarlyStartVersion &&
         tuned(KnobId::kEarlyStart) != 0;
}

void Stream::set_profile(std::vector<OperationTime>* profile) {
  if (profile != nullptr && !state_->timer) {
    const std::vector<std::byte> zeros(LaunchTimer::kMostLaunches * sizeof(LaunchClock));
    std::byte* clocks = state_->allocate(std::ssize(zeros), false);
    upload(zeros, clocks);
    state_->timer.emplace(reinterpret_cast<LaunchClock*>(clocks));
  }
  state_->profile = profile;
}

LaunchClock* Stream::next_clock() {
  return state_->profile != nullptr ? state_->timer->next_clock() : nullptr;
}

void Stream::copy(const void* from, void* to, int64_t bytes) {
  flush();
  if (bytes > 0) state_->copy(from, to, bytes);
}

void Stream::start_copy(const void* from, void* to, int64_t bytes) {
  select(state_->device);
  require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, state_->copy_queue.get()),
          "copying memory");
  state_->has_new_copies = true;
}

void Stream::await_copies() {
  if (!std::exchange(state_->has_new_copies, false)) return;
  flush();
  cudaEvent_t event = state_->copies_done.get();
  require(cudaEventRecord(event, state_->copy_queue.get()), "copying memory");
  require(cudaStreamWaitEvent(state_->queue.get(), event, 0), "copying memory");
}

void Stream::upload(std::span<const std::byte> from, void* to) {
  for (int64_t done = 0; done < std::ssize(from);) {
    if (state_->transfer_used == kTransferBytes) wait();
    const int64_t bytes = std::min(std::ssize(from) - done, kTransferBytes - state_->transfer_used);
    std::byte* pinned = state_->transfer + state_->transfer_used;
    std::copy_n(&from[done], bytes, pinned);
    copy(pinned, static_cast<std::byte*>(to) + done, bytes);
    state_->transfer_used += round_up(bytes, kAlignment);
    done += bytes;
  }
}

// Earlier uploads have left the pinned memory by the time that the queue comes to these copies.
void Stream::download(const void* from, std::span<std::byte> to) {
  if (to.empty()) wait();
  for (int64_t done = 0; done < std::ssize(to); done += kTransferBytes) {
    const int64_t bytes = std::min(std::ssize(to) - done, kTransferBytes);
    copy(static_cast<const std::byte*>(from) + done, state_->transfer, bytes);
    wait();
    std::copy_n(state_->transfer, bytes, &to[done]);
  }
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
  state_->transfer_used = 0;
}

void Stream::finish() {
  wait();
  for (const auto& [bytes, deliver] : state_->deliveries) deliver(bytes);
  state_->deliveries.clear();
  if (state_->profile != nullptr) {
    std::vector<LaunchClock> readings(state_->timer->clocks().size());
    download(state_->timer->clocks().data(), std::as_writable_bytes(std::span(readings)));
    state_->timer->report(readings, *state_->profile);
  }
  state_->staged.reset();
  state_->received.reset();
}

}  // namespace ternd::cuda
