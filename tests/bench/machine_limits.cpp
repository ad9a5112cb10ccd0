// Prints, as JSON, how fast THREADS threads can read memory and do 8-bit multiply-adds.

#include <sys/mman.h>

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace {

constexpr int kTrials = 5;
constexpr size_t kHugePageBytes = size_t{2} << 20;
constexpr size_t kMemoryBytes = size_t{1} << 30;  // well beyond any cache
constexpr int64_t kRounds = 10'000'000;
constexpr int kSums = 12;  // independent ones, to hide the latency

// A limit is the best that was seen, since whatever else the machine does only slows a trial.
double best_seconds(int threads, const std::function<void(int thread)>& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> times;
  times.reserve(kTrials + 1);
  std::barrier between(threads, [&]() noexcept { times.push_back(Clock::now()); });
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
  Clock::duration best = Clock::duration::max();
  for (int trial = 0; trial < kTrials; ++trial)
    best = std::min(best, times[trial + 1] - times[trial]);
  return std::chrono::duration<double>(best).count();
}

// One word of each line brings in all of it. kLocality is __builtin_prefetch's.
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

// Each thread has one sequential stream, in huge pages. Processors differ in which prefetch helps.
double bytes_per_second(int threads) {
  const size_t allocated = kMemoryBytes + kHugePageBytes;
  const std::unique_ptr<uint64_t, decltype(&std::free)> memory(
      static_cast<uint64_t*>(std::aligned_alloc(kHugePageBytes, allocated)), std::free);
  if (!memory) throw std::bad_alloc();
  madvise(memory.get(), allocated, MADV_HUGEPAGE);
  const size_t words = kMemoryBytes / sizeof(uint64_t) / threads;
  const size_t bytes = words * sizeof(uint64_t);
  std::vector<char> is_written(threads);
  double seconds = std::numeric_limits<double>::max();
  for (const auto read :
       {read_lines<0, 0>, read_lines<2048, 3>, read_lines<1024, 2>, read_lines<8192, 2>}) {
    const auto work = [&](int thread) {
      uint64_t* part = memory.get() + thread * words;
      // By the thread that reads it, which places it on that one's memory node.
      if (std::exchange(is_written[thread], 1) == 0) std::memset(part, 1, bytes);
      read(part, bytes);
    };
    seconds = std::min(seconds, best_seconds(threads, work));
  }
  return static_cast<double>(bytes) * threads / seconds;
}

struct MultiplyAdd {
  const char* instructions;
  int products;  // in one
  void (*repeat)();
};

// The instructions are in assembly so that the compiler can neither hoist nor merge them.
// NOLINTBEGIN(bugprone-macro-parentheses): a type and an instruction take none
#define TERND_REPEAT(Vector, instruction, constraint)              \
  Vector sums[kSums] = {};                                         \
  const Vector operand = {};                                       \
  Vector scratch = {};                                             \
  for (int64_t round = 0; round < kRounds; ++round) {              \
    _Pragma("GCC unroll 12") for (Vector & sum : sums) {           \
      asm volatile(instruction                                     \
                   : "+" constraint(sum), "=&" constraint(scratch) \
                   : constraint(operand));                         \
    }                                                              \
  }
// NOLINTEND(bugprone-macro-parentheses)

#if defined(__x86_64__)

[[gnu::target("avx512f,avx512vnni")]] void repeat_avx512_vnni() {
  TERND_REPEAT(__m512i, "vpdpbusd %2, %2, %0", "x")
}

[[gnu::target("avx2")]] void repeat_avx_vnni() {
  TERND_REPEAT(__m256i, "%{vex%} vpdpbusd %2, %2, %0", "x")
}

[[gnu::target("avx2")]] void repeat_avx2() {
  TERND_REPEAT(__m256i, "vpmaddubsw %2, %2, %1; vpaddw %1, %0, %0", "x")
}

bool has_avx_vnni() {
  unsigned leaf[4] = {};
  return __get_cpuid_count(7, 1, &leaf[0], &leaf[1], &leaf[2], &leaf[3]) != 0 &&
         (leaf[0] & bit_AVXVNNI) != 0;
}

std::optional<MultiplyAdd> fastest_multiply_add() {
  if (__builtin_cpu_supports("avx512vnni")) return {{"AVX-512 VNNI", 64, repeat_avx512_vnni}};
  if (!__builtin_cpu_supports("avx2")) return {};
  if (has_avx_vnni()) return {{"AVX-VNNI", 32, repeat_avx_vnni}};
  return {{"AVX2", 32, repeat_avx2}};
}

#elif defined(__aarch64__)

void repeat_dot_product() {
  using Vector = int32_t __attribute__((vector_size(16)));
  TERND_REPEAT(Vector, ".arch armv8.2-a+dotprod\n sdot %0.4s, %2.16b, %2.16b", "w")
}

std::optional<MultiplyAdd> fastest_multiply_add() {
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) return {};
  return {{"NEON dot product", 16, repeat_dot_product}};
}

#else

std::optional<MultiplyAdd> fastest_multiply_add() { return {}; }

#endif

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc == 2 ? std::atoi(argv[1]) : 0;
  if (threads < 1) {
    std::fputs("usage: machine_limits THREADS\n", stderr);
    return 1;
  }
  const std::optional<MultiplyAdd> multiply_add = fastest_multiply_add();
  if (!multiply_add) {
    std::fputs("this processor has no vector instructions for 8-bit products\n", stderr);
    return 1;
  }
  const double products = static_cast<double>(kRounds * kSums) * multiply_add->products * threads;
  const double seconds = best_seconds(threads, [&](int) { multiply_add->repeat(); });
  std::printf(
      R"({"bytes_per_second": %.0f, "multiply_adds_per_second": %.0f, "instructions": "%s"})"
      "\n",
      bytes_per_second(threads), products / seconds, multiply_add->instructions);
}
