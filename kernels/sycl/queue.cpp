#include "kernels/sycl/cards.h"
// SYCL's headers come first.
#include <chrono>
#include <cstring>
#include <mutex>
#include <new>
#include <set>
#include <string_view>
#include <vector>

#include "kernels/cuda/queue.h"
#include "kernels/gpu/step_arena.h"
#include "kernels/sycl/sycl_driver.h"

namespace ternd::sycl {
namespace {

constexpr size_t kAlignment = 256;
constexpr int64_t kParameterBytes = int64_t{2} << 20;  // enough for a step of any model

std::atomic<CompileWatcher> compile_watcher = nullptr;

const Kernel& kernel_of(const Program::Launch& launch) {
  return *static_cast<const Kernel*>(launch.kernel);
}

// Without the parentheses and template arguments that its launch spells out.
std::string plain_name(const Kernel& kernel) {
  const std::string_view name = kernel.name + (kernel.name[0] == '(' ? 1 : 0);
  return std::string(name.substr(0, name.find('<')));
}

void check_limits(const Program::Launch& launch) {
  const Geometry& geometry = launch.geometry;
  if (geometry.threads <= kMostGroupThreads && geometry.shared_bytes <= kMostLocalBytes) return;
  throw DeviceError("the kernel " + plain_name(kernel_of(launch)) + " asks for " +
                    std::to_string(geometry.threads) + " threads and " +
                    std::to_string(geometry.shared_bytes) +
                    " bytes of local memory, which is more than an Arc card has");
}

api::queue open_queue(const Card& card, const api::property_list& properties) {
  const auto rethrow = [](const api::exception_list& errors) {
    if (errors.size() > 0) std::rethrow_exception(*errors.begin());
  };
  return guarded("opening the GPU",
                 [&] { return api::queue(card.context, card.device, rethrow, properties); });
}

}  // namespace

void watch_compiling(CompileWatcher watcher) { compile_watcher = watcher; }

struct Queue::State {
  explicit State(int index) : card(open_card(index)) {}

  Memory allocate(int64_t bytes, bool pinned) const {
    const int64_t counted = pinned || card.info.shares_ram ? 0 : bytes;
    // A driver would move the excess to RAM without a word.
    if (bytes > card.info.largest_allocation || (counted > 0 && counted > card.free_bytes())) {
      throw std::bad_alloc();
    }
    void* start = guarded("allocating memory", [&] {
      return pinned ? api::aligned_alloc_host(kAlignment, bytes, queue)
                    : api::aligned_alloc_device(kAlignment, bytes, queue);
    });
    if (start == nullptr) throw std::bad_alloc();
    card.allocated_bytes += counted;
    return {start, [owner = &card, counted](void* memory) {
              owner->allocated_bytes -= counted;
              try {
                api::free(memory, owner->context);
              } catch (const api::exception&) {
                // The device has failed, which a wait has already reported.
              }
            }};
  }

  std::byte* keep(int64_t bytes, bool pinned) {
    return static_cast<std::byte*>(own_memory.emplace_back(allocate(bytes, pinned)).get());
  }

  // Copies the launches' parameters, which lie one after another. Gives where the first one's are.
  const std::byte* send_parameters(const Program& program) {
    const size_t bytes = offset_of(program, program.launches().back()) +
                         kernel_of(program.launches().back()).parameter_bytes;
    const StepArena::Place place = parameters.take(bytes);
    std::memcpy(place.host, program.parameters(program.launches().front()), bytes);
    extensions::memcpy(queue, place.device, place.host, bytes);
    return place.device;
  }

  static ptrdiff_t offset_of(const Program& program, const Program::Launch& launch) {
    return static_cast<const std::byte*>(program.parameters(launch)) -
           static_cast<const std::byte*>(program.parameters(program.launches().front()));
  }

  // The runtime compiles a kernel within its first launch, or reads it from its cache in moments.
  template <typename Submit>
  void watch(const Kernel& kernel, const Submit& submit) {
    constexpr std::chrono::duration<double> kNoticeable(0.1);
    if (!launched.insert(&kernel).second) return submit();
    const auto start = std::chrono::steady_clock::now();
    submit();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    const CompileWatcher watcher = compile_watcher;
    if (watcher != nullptr && taken > kNoticeable) watcher(plain_name(kernel), taken.count());
  }

  void run(const Program& program) {
    const std::byte* on_device = send_parameters(program);
    for (const Program::Launch& launch : program.launches()) {
      check_limits(launch);
      const Kernel& kernel = kernel_of(launch);
      const auto command = [&](api::handler& handler) {
        kernel.submit(handler, launch.geometry, on_device + offset_of(program, launch));
      };
      LaunchClock* clock = kernel.clock_of(program.parameters(launch));
      if (clock != nullptr && !queue.has_property<api::property::queue::enable_profiling>()) {
        queue.wait_and_throw();
        queue = open_queue(
            card, {api::property::queue::in_order(), api::property::queue::enable_profiling()});
      }
      watch(kernel, [&] {
        if (clock == nullptr) return extensions::submit(queue, command);
        timed.emplace_back(clock, extensions::submit_with_event(queue, command));
      });
    }
  }

  // A kernel cannot tell the time, so its clock is set from its event.
  void set_clocks() {
    namespace times = api::info::event_profiling;
    std::vector<LaunchClock> readings;
    readings.reserve(timed.size());
    for (const auto& [clock, event] : timed) {
      readings.push_back({event.get_profiling_info<times::command_start>(),
                          event.get_profiling_info<times::command_end>()});
      extensions::memcpy(queue, clock, &readings.back(), sizeof(LaunchClock));
    }
    timed.clear();
    queue.wait_and_throw();
  }

  Card& card;
  // It records times only once a launch has asked for them, since that slows every launch.
  api::queue queue = open_queue(card, {api::property::queue::in_order()});
  api::queue copies = open_queue(card, {api::property::queue::in_order()});
  api::event last_copy;
  std::vector<Memory> own_memory;
  StepArena parameters{kParameterBytes, [this](int64_t bytes) {
                         return StepArena::Place{keep(bytes, true), keep(bytes, false)};
                       }};
  std::set<const Kernel*> launched;
  std::vector<std::pair<LaunchClock*, api::event>> timed;
};

Queue::Queue(int device)
    : device_(open_card(device).gpu), state_(std::make_unique<State>(device)) {}

Queue::~Queue() = default;

Queue::Memory Queue::allocate(int64_t bytes, bool pinned) {
  return state_->allocate(bytes, pinned);
}

std::optional<int64_t> Queue::free_bytes() const {
  if (state_->card.info.shares_ram) return std::nullopt;
  return state_->card.free_bytes();
}

bool Queue::can_start_early() const { return false; }

void Queue::copy(const void* from, void* to, int64_t bytes) {
  guarded("copying memory", [&] { extensions::memcpy(state_->queue, to, from, bytes); });
}

void Queue::run(const Program& program) {
  guarded("launching a kernel", [&] { state_->run(program); });
}

void Queue::wait() {
  guarded("running a step", [&] {
    state_->queue.wait_and_throw();
    if (!state_->timed.empty()) state_->set_clocks();
  });
  state_->parameters.reset();
}

void Queue::start_copy(const void* from, void* to, int64_t bytes) {
  guarded("copying memory", [&] { state_->last_copy = state_->copies.memcpy(to, from, bytes); });
}

void Queue::await_copies() {
  guarded("copying memory", [&] {
    state_->copies.throw_asynchronous();
    state_->queue.ext_oneapi_submit_barrier({state_->last_copy});
  });
}

void Queue::drain() noexcept {
  try {
    state_->copies.wait_and_throw();
    state_->queue.wait_and_throw();
  } catch (const api::exception&) {
    // The device has failed, so nothing runs on it any more.
  }
}

// Nothing is kept of a program: each of its launches is submitted anew.
void Queue::forget_programs() {}

}  // namespace ternd::sycl
