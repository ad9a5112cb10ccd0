#include "engine/commands/bench/machine_speed.h"

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "kernels/cpu/arena.h"
#include "kernels/os/os.h"

namespace ternd::bench {
namespace {

constexpr int kTrials = 5;
constexpr size_t kMemoryBytes = size_t{1} << 30;  // well beyond any cache

// Reading one word of a cache line fetches all of it. kLocality is __builtin_prefetch's.
template <size_t kPrefetchBytes, int kLocality>
void read_lines(const uint64_t* words, size_t bytes) {
  constexpr size_t kLineWords = 64 / sizeof(uint64_t);
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes / sizeof(uint64_t); i += kLineWords) {
    if constexpr (kPrefetchBytes > 0) {
      __builtin_prefetch(words + i + kPrefetchBytes / sizeof(uint64_t), 0, kLocality);
    }
    sum += words[i];
  }
  asm volatile("" : : "r"(sum));
}

}  // namespace

double best_seconds(int threads, const std::function<void(int thread)>& work) {
  std::vector<std::chrono::steady_clock::time_point> times;
  times.reserve(kTrials + 1);
  std::barrier between(threads,
                       [&]() noexcept { times.push_back(std::chrono::steady_clock::now()); });
  std::vector<std::jthread> team;
  for (int thread = 0; thread < threads; ++thread) {
    team.emplace_back([&, thread] {
      between.arrive_and_wait();
      for (int trial = 0; trial < kTrials; ++trial) {
        work(thread);
        between.arrive_and_wait();
      }
    });
  }
  team.clear();
  auto best = std::chrono::steady_clock::duration::max();
  for (int trial = 0; trial < kTrials; ++trial)
    best = std::min(best, times[trial + 1] - times[trial]);
  return std::chrono::duration<double>(best).count();
}

// Each thread has one sequential stream, in huge pages. Processors differ in which prefetch helps.
double ram_bytes_per_second(int threads) {
  cpu::Arena arena;
  auto* const memory =
      reinterpret_cast<uint64_t*>(arena.allocate(kMemoryBytes + os::kHugePageBytes));
  const size_t words = kMemoryBytes / sizeof(uint64_t) / threads;
  const size_t bytes = words * sizeof(uint64_t);
  std::vector<char> is_written(threads);
  double seconds = std::numeric_limits<double>::max();
  for (const auto read :
       {read_lines<0, 0>, read_lines<2048, 3>, read_lines<1024, 2>, read_lines<8192, 2>}) {
    const auto work = [&](int thread) {
      uint64_t* part = memory + thread * words;
      // The thread that reads a part writes it first, which puts it on that thread's memory node.
      if (std::exchange(is_written[thread], 1) == 0) std::memset(part, 1, bytes);
      read(part, bytes);
    };
    seconds = std::min(seconds, best_seconds(threads, work));
  }
  return static_cast<double>(bytes) * threads / seconds;
}

double copy_bytes_per_second(Backend& gpu) {
  constexpr int64_t kCopiedBytes = int64_t{128} << 20;
  constexpr int kCopies = 8;
  double seconds = 0;
  gpu.borrow_memory([&] {
    const Buffer both = gpu.allocate(2 * kCopiedBytes);
    seconds = best_seconds(1, [&](int) {
      for (int i = 0; i < kCopies; ++i) gpu.copy(both, both.at(kCopiedBytes), kCopiedBytes);
      gpu.finish();
    });
  });
  return 2.0 * kCopies * kCopiedBytes / seconds;
}

}  // namespace ternd::bench
