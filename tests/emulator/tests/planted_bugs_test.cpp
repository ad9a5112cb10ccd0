#include <gmock/gmock.h>

#include <numeric>

#include "tests/emulator/tests/emulated_test.h"

// Each kernel reverses its input, unless kBug is set.
namespace ternd::cuda {
namespace {

using emulator::Order;
using testing::HasSubstr;

constexpr int kThreads = 64;
constexpr int kLast = kThreads - 1;
constexpr int kSharedBytes = kThreads * sizeof(uint32_t);

#ifdef __SANITIZE_THREAD__
constexpr bool kHasChecker = true;
#else
constexpr bool kHasChecker = false;
#endif

template <bool kBug>
__global__ void no_barrier_after_thread_0(Words w) {
  __shared__ int last;
  if (thread_index() == 0) last = kLast;
  if (!kBug) __syncthreads();
  w.out[thread_index()] = w.in[last == kLast ? kLast - thread_index() : 0];
}

template <bool kBug>
__global__ void no_barrier_before_reading(Words w) {
  __shared__ uint32_t tile[kThreads];
  tile[thread_index()] = w.in[thread_index()];
  if (!kBug) __syncthreads();
  w.out[thread_index()] = tile[kLast - thread_index()];
}

template <bool kBug>
__global__ void no_barrier_before_reuse(Words w) {
  __shared__ uint32_t tile[kThreads];
  tile[thread_index()] = w.in[thread_index()];
  __syncthreads();
  w.out[thread_index()] = tile[kLast - thread_index()];
  if (!kBug) __syncthreads();
  tile[thread_index()] = 0;
}

template <bool kBug>
__global__ void no_barrier_after_atomics(Words w) {
  __shared__ int count;
  if (thread_index() == 0) count = 0;
  __syncthreads();
  atomicAdd(&count, 1);
  if (!kBug) __syncthreads();
  w.out[thread_index()] = w.in[count - 1 - thread_index() < 0 ? 0 : count - 1 - thread_index()];
}

template <bool kBug>
__global__ void no_warp_barrier_before_ldmatrix(Words w) {
  __shared__ __align__(16) uint32_t tile[kThreads];
  tile[thread_index()] = w.in[kLast - thread_index()];
  if (!kBug) __syncwarp();
  uint32_t m[4];
  load_matrices(m, &tile[warp_index() * kWarpLanes + lane_index() % 8 * 4]);
  w.out[thread_index()] = m[0];
}

template <bool kBug>
__global__ void barrier_of_the_wrong_lanes(Words w) {
  __shared__ uint32_t tile[kThreads];
  tile[thread_index() ^ 8] = w.in[kLast - (thread_index() ^ 8)];
  __syncwarp(kBug ? 0xffU << (lane_index() & 24) : 0xffffU << (lane_index() & 16));
  w.out[thread_index()] = tile[thread_index()];
}

template <bool kBug>
__global__ void lax_wait(Words w) {
  auto* tile = reinterpret_cast<uint4*>(dynamic_shared());
  const auto* in = reinterpret_cast<const uint4*>(w.in);
  for (int group = 0; group < 2; ++group) {
    const int row = 8 * group + thread_index();
    if (thread_index() < 8) start_copy(tile + row, in + row);
    end_copy_group();
  }
  await_copies<kBug ? 1 : 0>();
  __syncthreads();
  w.out[thread_index()] = reinterpret_cast<uint32_t*>(tile)[kLast - thread_index()];
}

// Column 0 of the product is column 0 of A, whose rows 0 to 7 are in the first register.
template <bool kBug>
__global__ void swapped_registers(Words w) {
  constexpr uint32_t kOne = 1;
  int32_t c[4] = {};
  mma_bytes(c, {kBug ? 0 : kOne, kBug ? kOne : 0, 0, 0}, lane_index() % 4 == 0 ? kOne : 0, 0);
  w.out[thread_index()] = c[0] * w.in[kLast - thread_index()];
}

template <bool kBug>
__global__ void unwritten_shared(Words w) {
  __shared__ uint32_t sums[kThreads];
  if (!kBug) sums[thread_index()] = 0;
  sums[thread_index()] += w.in[kLast - thread_index()];
  w.out[thread_index()] = sums[thread_index()];
}

template <int kBytes>
__device__ void reverse_through_copies(Words w) {
  if (thread_index() < kThreads / 4) {
    start_copy(reinterpret_cast<uint4*>(dynamic_shared() + kBytes) + thread_index(),
               reinterpret_cast<const uint4*>(w.in) + thread_index());
  }
  end_copy_group();
  await_copies<0>();
  __syncthreads();
  w.out[thread_index()] = reinterpret_cast<uint32_t*>(dynamic_shared())[kLast - thread_index()];
}

template <bool kBug>
__global__ void dynamic_overrun(Words w) {
  reverse_through_copies<kBug ? 16 : 0>(w);
}

template <bool kBug>
__global__ void misaligned_copy(Words w) {
  reverse_through_copies<kBug ? 4 : 0>(w);
}

template <bool kBug>
__global__ void skipped_barrier(Words w) {
  w.out[thread_index()] = w.in[kLast - thread_index()];
  if (!kBug || thread_index() != 40) __syncthreads();
}

template <bool kBug>
__global__ void two_barriers(Words w) {
  w.out[thread_index()] = w.in[kLast - thread_index()];
  if (kBug && warp_index() == 1) return __syncthreads();
  __syncthreads();
}

template <bool kBug>
__global__ void shuffle_after_exit(Words w) {
  if (kBug && lane_index() == 5) return;
  w.out[thread_index()] = __shfl_xor_sync(kAllLanes, w.in[thread_index() ^ 32], 31);
}

template <bool kBug>
__global__ void two_collectives(Words w) {
  w.out[thread_index()] = w.in[kLast - thread_index()];
  if (kBug && lane_index() < 16) return __syncwarp();
  __any_sync(kAllLanes, 1);
}

template <bool kBug>
__global__ void global_overrun(Words w) {
  w.out[thread_index()] = w.in[kLast - thread_index() + (kBug ? 1 : 0)];
}

template <bool kBug>
__global__ void static_overrun(Words w) {
  __shared__ uint32_t tile[kThreads];
  tile[thread_index() + (kBug ? 1 : 0)] = w.in[thread_index()];
  __syncthreads();
  w.out[thread_index()] = tile[kLast - thread_index()];
}

template <bool kBug>
__global__ void misaligned_load(Words w) {
  const uint4 first = *reinterpret_cast<const uint4*>(w.in + (kBug ? 1 : 0));
  w.out[thread_index()] = first.x + kLast - thread_index();
}

struct Bug {
  const char* name;
  TestKernel sound;
  TestKernel planted;
  const char* report;           // null if it shows as a wrong result
  const char* checkers_report;  // null if that is no different
};

void PrintTo(const Bug& bug, std::ostream* out) { *out << bug.name; }

// NOLINTNEXTLINE(bugprone-macro-parentheses): it names a template
#define TERND_BUG(kernel, ...) (Bug{#kernel, kernel<false>, kernel<true>, __VA_ARGS__})

// Without the checker, these show in each order of the threads.
std::vector<Bug> evident_bugs() {
  std::vector<Bug> bugs{
      TERND_BUG(no_barrier_before_reading, nullptr, "a race"),
      TERND_BUG(no_barrier_before_reuse, nullptr, "a race"),
      TERND_BUG(no_barrier_after_atomics, nullptr, "a race"),
      TERND_BUG(swapped_registers, nullptr, nullptr),
      TERND_BUG(unwritten_shared, nullptr, nullptr),
      TERND_BUG(skipped_barrier, "others have left", nullptr),
      TERND_BUG(two_barriers, "two different __syncthreads", nullptr),
      TERND_BUG(shuffle_after_exit, "never reach", nullptr),
      TERND_BUG(two_collectives, "never reach", nullptr),
  };
  if (ptx::kIsAmpere) {
    bugs.insert(bugs.end(), {TERND_BUG(lax_wait, nullptr, nullptr),
                             TERND_BUG(dynamic_overrun, "outside shared memory", nullptr),
                             TERND_BUG(misaligned_copy, "misaligned", nullptr)});
  }
  return bugs;
}

std::vector<Bug> visible_bugs() {
  std::vector<Bug> bugs = evident_bugs();
  if (!kHasChecker) return bugs;
  bugs.insert(bugs.end(), {TERND_BUG(no_barrier_after_thread_0, nullptr, "a race"),
                           TERND_BUG(no_warp_barrier_before_ldmatrix, nullptr, "a race"),
                           TERND_BUG(barrier_of_the_wrong_lanes, nullptr, "a race"),
                           TERND_BUG(global_overrun, nullptr, "beyond an allocation"),
                           TERND_BUG(static_overrun, nullptr, "beyond its array"),
                           TERND_BUG(misaligned_load, nullptr, "a misaligned access")});
  return bugs;
}

template <bool kWaitsFirst>
__global__ void copy_around_the_wait(Words w) {
  if (kWaitsFirst) ptx::await_earlier_launch();
  const uint32_t word = w.in[thread_index()];
  ptx::await_earlier_launch();
  w.out[thread_index()] = word;
}

__global__ void leave_before_the_wait(Words) {
  if (thread_index() > 0) ptx::await_earlier_launch();
}

class PlantedBugs : public EmulatedTest {
 protected:
  PlantedBugs() { std::iota(in.begin(), in.end(), 100); }

  Outcome run_in(Order order, TestKernel kernel) {
    emulator::settings().order = order;
    return run(kernel, in, kThreads, kSharedBytes);
  }

  std::vector<uint32_t> reversed() const { return {in.rbegin(), in.rend()}; }

  std::vector<uint32_t> in = std::vector<uint32_t>(kThreads);
};

class PlantedBug : public PlantedBugs, public testing::WithParamInterface<Bug> {};

TEST_P(PlantedBug, ShowsInEveryOrderAndGoesWithItsFix) {
  const Bug& bug = GetParam();
  const char* report = kHasChecker && bug.checkers_report ? bug.checkers_report : bug.report;
  for (const Order order : {Order::kForward, Order::kReversed, Order::kShuffled}) {
    const Outcome planted = run_in(order, bug.planted);
    EXPECT_NE(planted.out, reversed());
    if (report != nullptr) {
      EXPECT_THAT(planted.error, testing::AllOf(HasSubstr(report), HasSubstr(bug.name)));
    }
    const Outcome sound = run_in(order, bug.sound);
    EXPECT_EQ(sound.error, "");
    EXPECT_EQ(sound.out, reversed());
  }
}

INSTANTIATE_TEST_SUITE_P(, PlantedBug, testing::ValuesIn(visible_bugs()),
                         [](const auto& bug) { return bug.param.name; });

TEST_F(PlantedBugs, TheReversedOrderShowsARelianceOnThread0) {
  EXPECT_NE(run_in(Order::kReversed, no_barrier_after_thread_0<true>).out, reversed());
}

TEST_F(PlantedBugs, EveryThreadOfAnEarlyLaunchMustWait) {
  EXPECT_EQ(run_in(Order::kForward, leave_before_the_wait).error, "");
  starts_early = true;
  emulator::settings().architecture = 90;
  EXPECT_THAT(run_in(Order::kForward, leave_before_the_wait).error, HasSubstr("never waits"));
}

TEST_F(PlantedBugs, AnEarlyLaunchMayReadOnlyWhatNoKernelWrites) {
  starts_early = true;
  const auto copy_twice = [&](TestKernel second) {
    emulator::settings().architecture = 90;
    uint32_t* middle = upload(in);
    uint32_t* out = upload(in);
    start(copy_around_the_wait<false>, {upload(in), middle}, 1, kThreads);
    start(second, {middle, out}, 1, kThreads);
    return download(out, 1).error;
  };
  EXPECT_EQ(copy_twice(copy_around_the_wait<true>), "");
  EXPECT_EQ(copy_twice(copy_around_the_wait<false>).find("before the wait") != std::string::npos,
            kHasChecker);
}

TEST_F(PlantedBugs, TheHostCannotReadHiddenMemory) {
  emulator::settings().hides_memory = true;
  const volatile uint32_t* words = upload(in);
  EXPECT_DEATH(std::exit(static_cast<int>(words[0] & 0)), "");
}

#ifdef __SANITIZE_THREAD__
TEST_F(PlantedBugs, AKernelCannotReadTheHostsMemory) {
  uint32_t* out = upload(in);
  start(global_overrun<false>, {in.data(), out}, 1, kThreads);
  EXPECT_THAT(download(out, 1).error, HasSubstr("the host's memory"));
}
#else
TEST_F(PlantedBugs, AnOverrunMeetsAGuardPage) {
  EXPECT_DEATH(run_in(Order::kForward, global_overrun<true>), "");
}
#endif

#ifdef __SANITIZE_ADDRESS__
TEST_F(PlantedBugs, TheSanitizersSeeIntoKernels) {
  EXPECT_DEATH(run_in(Order::kForward, static_overrun<true>), "out of bounds");
  EXPECT_DEATH(run_in(Order::kForward, misaligned_load<true>), "misaligned");
  in.pop_back();
  EXPECT_DEATH(run_in(Order::kForward, global_overrun<false>), "READ of size 4");
}
#endif

}  // namespace
}  // namespace ternd::cuda
