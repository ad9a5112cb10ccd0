#include "tests/emulator/scheduler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstring>
#include <memory>
#include <new>
#include <numeric>
#include <random>

#include "tests/emulator/control.h"
#include "tests/emulator/fiber.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace ternd::emulator {
namespace {

constexpr size_t kRowBytes = 16;
constexpr std::align_val_t kSharedAlignment{128};

struct Copy {
  void* to;
  const void* from;
  int group;
};

struct Copies {
  std::vector<Copy> pending;
  int groups = 0;
};

struct Warp {
  uint32_t lanes = 0;     // those that exist
  uint32_t runnable = 0;  // lane n is bit n ^ key, and the lowest bit runs first
  uint32_t waiting = 0;   // in `meet`
  unsigned key = 0;
  unsigned first_thread = 0;
  std::array<uint32_t, kLanes> partners;
  std::array<Completion, kLanes> completions;
  std::array<void*, kLanes> operands;

  void wake(uint32_t woken) {
    waiting &= ~woken;
    if (woken == kWholeWarp) {
      runnable = woken;
      return;
    }
    for (; woken != 0; woken &= woken - 1) runnable |= 1U << (std::countr_zero(woken) ^ key);
  }

  bool all_await(uint32_t met, Completion complete) const {
    uint32_t alike = 0;
    for (int lane = 0; lane < kLanes; ++lane) {
      alike |= static_cast<uint32_t>(partners[lane] == met && completions[lane] == complete)
               << lane;
    }
    return (alike & met) == met;
  }
};

struct Barrier {
  int arrived = 0;
  int votes = 0;
  int line = 0;
};

struct Scheduler {
  const Launch* launch = nullptr;
  std::vector<std::span<std::byte>> shared;  // the dynamic part is last
  std::string failure;
  std::minstd_rand random;

  Warp* warp = nullptr;        // the running one
  std::vector<int> remaining;  // warps to run before the barrier; the last is next
  Barrier barrier;
  int votes = 0;  // at the last barrier

  Fiber host;
  int started_fibers = 0;
  std::array<Fiber, kMostThreads> fibers;
  std::array<Warp, kMostThreads / kLanes> warps;
  std::array<Copies, kMostThreads> copies;
  std::array<bool, kMostThreads> are_early;
} state;

constinit Observer* observer = nullptr;

// The numbers below `count`, to be taken from the back. It calls no function of the library, of
// which the linker might pick a kernel's copy that reports to the checker.
[[gnu::flatten]] void arrange(std::vector<int>& numbers, int count) {
  numbers.resize(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  if (settings().order == Order::kForward) std::reverse(numbers.begin(), numbers.end());
  if (settings().order == Order::kShuffled)
    std::shuffle(numbers.begin(), numbers.end(), state.random);
}

unsigned lane_key() {
  if (settings().order == Order::kShuffled) return state.random() % kLanes;
  return settings().order == Order::kReversed ? kLanes - 1 : 0;
}

void release_warps() { arrange(state.remaining, (state.launch->threads + kLanes - 1) / kLanes); }

void enter_next_warp() {
  Warp& warp = state.warps[state.remaining.back()];
  warp.first_thread = state.remaining.back() * kLanes;
  state.remaining.pop_back();
  const unsigned count = blockDim.x - warp.first_thread;
  warp.lanes = count >= kLanes ? kWholeWarp : (1U << count) - 1;
  warp.key = lane_key();
  warp.runnable = warp.waiting = 0;
  warp.wake(warp.lanes);
  state.warp = &warp;
}

// False when the block is done.
[[gnu::noinline]] bool leave_warp() {
  if (state.warp->waiting != 0) {
    fail(
        "lanes wait at a shuffle, vote or matrix instruction that others of their warp never "
        "reach");
  }
  if (state.remaining.empty()) {
    if (state.barrier.arrived == 0) return false;
    if (state.barrier.arrived != state.launch->threads) {
      fail("threads wait at a __syncthreads that others have left without reaching");
    }
    state.votes = state.barrier.votes;
    state.barrier = {};
    if (observer != nullptr) observer->block_barrier();
    release_warps();
  }
  enter_next_warp();
  return true;
}

inline void run_next_lane(Fiber& from) {
  Warp& warp = *state.warp;
  threadIdx.x = warp.first_thread + (std::countr_zero(warp.runnable) ^ warp.key);
  warp.runnable &= warp.runnable - 1;
  from.switch_to(state.fibers[threadIdx.x]);
}

inline void yield() {
  Fiber& self = state.fibers[threadIdx.x];
  if (state.warp->runnable != 0 || leave_warp()) return run_next_lane(self);
  self.switch_to(state.host);
}

[[gnu::noinline]] void complete_if_all_agree(uint32_t lanes, Completion complete) {
  Warp& warp = *state.warp;
  if (!warp.all_await(lanes, complete)) return;
  complete(warp.operands.data(), lanes);
  warp.wake(lanes);
}

void run_threads() {
  while (true) {
    const Launch& launch = *state.launch;
    state.are_early[threadIdx.x] = launch.starts_early;
    launch.kernel->invoke(launch.kernel->function, launch.parameters.data());
    if (is_early()) fail("a thread of a launch that starts early never waits for the one before");
    state.copies[threadIdx.x].pending.clear();
    yield();
  }
}

void run_block(unsigned index) {
  blockIdx = {index % gridDim.x, index / gridDim.x % gridDim.y, index / gridDim.x / gridDim.y};
  for (const std::span<std::byte> bytes : state.shared)
    std::memset(bytes.data(), 0xff, bytes.size());
  if (observer != nullptr) observer->begin_block();
  release_warps();
  enter_next_warp();
  run_next_lane(state.host);
}

void recover() {
  state.started_fibers = 0;
  state.barrier = {};
  for (Copies& copies : state.copies) copies.pending.clear();
}

}  // namespace

std::string run(const Launch& launch) {
  const auto release = [](void* bytes) { operator delete(bytes, kSharedAlignment); };
  const std::unique_ptr<void, decltype(release)> dynamic(operator new(launch.shared_bytes,
                                                                      kSharedAlignment));
  state.launch = &launch;
  state.shared = launch.kernel->shared_variables;
  state.shared.emplace_back(static_cast<std::byte*>(dynamic.get()), launch.shared_bytes);
  state.failure.clear();
  for (; state.started_fibers < launch.threads; ++state.started_fibers) {
    state.fibers[state.started_fibers].restart(run_threads);
  }
  threadIdx = {0, 0, 0};
  blockDim = launch.threads;
  gridDim = launch.blocks;

  if (observer != nullptr) observer->begin_launch(launch, state.shared);
  std::vector<int> blocks;
  arrange(blocks, static_cast<int>(gridDim.x * gridDim.y * gridDim.z));
  for (; !blocks.empty() && state.failure.empty(); blocks.pop_back()) run_block(blocks.back());
  if (observer != nullptr) observer->end_launch();
  if (!state.failure.empty()) recover();
  return state.failure;
}

void set_observer(Observer& only) { observer = &only; }

bool is_early() { return state.are_early[threadIdx.x]; }

void await_earlier_launch() { state.are_early[threadIdx.x] = false; }

uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

bool is_on_own_stack(const void* address) { return state.fibers[threadIdx.x].holds(address); }

void meet(uint32_t lanes, Completion complete, void* operands) {
  Warp& warp = *state.warp;
  const unsigned lane = threadIdx.x % kLanes;
  lanes &= warp.lanes;
  if ((lanes >> lane & 1) == 0) fail("a lane is missing from its own mask");
  warp.partners[lane] = lanes;
  warp.completions[lane] = complete;
  warp.operands[lane] = operands;
  warp.waiting |= 1U << lane;
  if ((warp.waiting & lanes) == lanes) complete_if_all_agree(lanes, complete);
  yield();
}

void warp_barrier(uint32_t lanes) {
  const auto complete = [](void* const*, uint32_t met) {
    if (observer != nullptr) observer->warp_barrier(threadIdx.x / kLanes, met);
  };
  meet(lanes, complete, nullptr);
}

int block_barrier(bool vote, int line) {
  Barrier& barrier = state.barrier;
  if (barrier.arrived++ > 0 && barrier.line != line)
    fail("threads wait at two different __syncthreads");
  barrier.line = line;
  barrier.votes += static_cast<int>(vote);
  yield();
  return state.votes;
}

std::byte* dynamic_shared() { return state.shared.back().data(); }

void check_shared_row(const void* row) {
  const auto* first = static_cast<const std::byte*>(row);
  const auto holds = [first](std::span<std::byte> bytes) {
    return first >= bytes.data() && first + kRowBytes <= bytes.data() + bytes.size();
  };
  const bool is_aligned = reinterpret_cast<uintptr_t>(row) % kRowBytes == 0;
  if (is_aligned && std::any_of(state.shared.rbegin(), state.shared.rend(), holds)) return;
  fail(is_aligned ? "ldmatrix or cp.async outside shared memory"
                  : "ldmatrix or cp.async at a misaligned address");
}

void observe_access(int lane, const void* address, size_t bytes, Access access) {
  if (observer == nullptr) return;
  observer->access(static_cast<int>(state.warp->first_thread) + lane, address, bytes, access);
}

void start_copy(void* to, const void* from) {
  check_shared_row(to);
  if (reinterpret_cast<uintptr_t>(from) % kRowBytes != 0)
    fail("cp.async from a misaligned address");
  observe_access(threadIdx.x % kLanes, from, kRowBytes, Access::kRead);
  observe_access(threadIdx.x % kLanes, to, kRowBytes, Access::kWrite);
  std::memset(to, 0xff, kRowBytes);
  Copies& copies = state.copies[threadIdx.x];
  copies.pending.push_back({to, from, copies.groups});
}

void commit_copies() { ++state.copies[threadIdx.x].groups; }

void await_copies(int pending_groups) {
  Copies& copies = state.copies[threadIdx.x];
  auto copy = copies.pending.begin();
  for (; copy != copies.pending.end() && copy->group < copies.groups - pending_groups; ++copy) {
    observe_access(threadIdx.x % kLanes, copy->to, kRowBytes, Access::kWrite);
    std::memcpy(copy->to, copy->from, kRowBytes);
  }
  copies.pending.erase(copies.pending.begin(), copy);
}

void fail(const char* reason) {
  if (observer != nullptr) observer->end_launch();
  state.failure = std::string(reason) + ", in thread " + std::to_string(threadIdx.x) +
                  " of block (" + std::to_string(blockIdx.x) + ", " + std::to_string(blockIdx.y) +
                  ", " + std::to_string(blockIdx.z) + ") of " + state.launch->kernel->name;
  state.fibers[threadIdx.x].switch_to(state.host);
  __builtin_unreachable();
}

}  // namespace ternd::emulator
