#include "kernels/cpu/instruction_sets.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include "kernels/os/os.h"
#endif

namespace ternd::cpu {

#if defined(__x86_64__)

// The builtin reads XCR0 as well as CPUID. Every processor with these two also has F16C.
bool has_avx2() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

// Not every compiler's builtin knows AVX-VNNI. It uses AVX2's registers, so CPUID alone will do.
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return has_avx2() && __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 &&
         (eax & bit_AVXVNNI) != 0;
}

bool has_avx512_vnni() {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

// Ice Lake and Zen 5 start as many dot products as loads in a cycle, and Zen 4 half as many.
bool has_slow_broadcasts() { return !has_half_rate_dots(); }

// Zen 4 does. Without them, Zen 5 reads a K-quant at two thirds of its memory's speed.
bool prefetches_best_unaided() { return __builtin_cpu_is("amdfam19h"); }

bool reads_one_stream_best() { return __builtin_cpu_is("amd"); }

// Zen 4 does. Zen 5 and Intel's server cores start two.
bool has_half_rate_dots() { return __builtin_cpu_is("amdfam19h"); }

#elif defined(__aarch64__)

bool has_neon_dot_product() { return os::has_arm_dot_product(); }

#endif

}  // namespace ternd::cpu
