#include "kernels/cuda/stream.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "kernels/cuda/queue.h"
#include "kernels/gpu/launch_timer.h"
#include "kernels/gpu/step_arena.h"

namespace ternd::cuda {
namespace {

// These hold a step of 64 sequences at full context, each with a grammar's mask.
constexpr int64_t kStagedBytes = int64_t{8} << 20;
constexpr int64_t kReceivedBytes = int64_t{1} << 20;

// Uploads and downloads pass through this much pinned memory.
constexpr int64_t kTransferBytes = int64_t{8} << 20;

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

using Memory = Queue::Memory;

}  // namespace

struct Stream::State {
  explicit State(int index) : queue(index) {}

  // Allocates for the stream's own use.
  std::byte* allocate(int64_t bytes, bool pinned) { return allocate(bytes, pinned, own_memory); }

  std::byte* allocate(int64_t bytes, bool pinned, std::vector<Memory>& owner) {
    owner.push_back(queue.allocate(std::max<int64_t>(bytes, 1), pinned));
    return static_cast<std::byte*>(owner.back().get());
  }

  Queue queue;
  bool has_new_copies = false;  // from `start_copy`, which the launches do not wait for yet
  std::vector<Memory> own_memory;
  std::vector<Memory> given_memory;
  std::map<int64_t, SizeClass> size_classes;
  std::span<std::byte> scratch{allocate(kScratchBytes, false), kScratchBytes};
  StepArena staged{kStagedBytes, [this](int64_t bytes) {
                     return StepArena::Place{allocate(bytes, true), allocate(bytes, false)};
                   }};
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

Stream::~Stream() { state_->queue.drain(); }

const Gpu& Stream::device() const { return state_->queue.device(); }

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

std::optional<int64_t> Stream::free_bytes() const { return state_->queue.free_bytes(); }

void Stream::borrow_memory(const std::function<void()>& work) {
  std::vector<Memory>& given = state_->given_memory;
  const auto kept = std::ssize(given);
  std::map<int64_t, SizeClass> kept_classes = std::exchange(state_->size_classes, {});
  work();
  await_copies();
  finish();
  state_->queue.forget_programs();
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
  return state_->queue.can_start_early() && tuned(KnobId::kEarlyStart) != 0;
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
  if (bytes > 0) state_->queue.copy(from, to, bytes);
}

void Stream::start_copy(const void* from, void* to, int64_t bytes) {
  state_->queue.start_copy(from, to, bytes);
  state_->has_new_copies = true;
}

void Stream::await_copies() {
  if (!std::exchange(state_->has_new_copies, false)) return;
  flush();
  state_->queue.await_copies();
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
  if (program_.launches().empty()) return;
  state_->staged.send_new([this](const StepArena::Place& place, int64_t bytes) {
    state_->queue.copy(place.host, place.device, bytes);
  });
  state_->queue.run(program_);
  program_.clear();
}

void Stream::wait() {
  flush();
  state_->queue.wait();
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
