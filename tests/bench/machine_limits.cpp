// Prints, as JSON, how fast THREADS threads can read memory and do 8-bit multiply-adds.

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "engine/commands/bench/machine_speed.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace {

constexpr int64_t kRounds = 10'000'000;
constexpr int kSums = 12;  // independent ones, to hide the latency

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
  const double seconds = ternd::bench::best_seconds(threads, [&](int) { multiply_add->repeat(); });
  std::printf(
      R"({"bytes_per_second": %.0f, "multiply_adds_per_second": %.0f, "instructions": "%s"})"
      "\n",
      ternd::bench::ram_bytes_per_second(threads), products / seconds, multiply_add->instructions);
}
