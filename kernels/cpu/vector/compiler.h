#pragma once

#include <cstdint>
#include <cstring>

// A build that emulates the instructions defines these as nothing, to compile in reasonable time.
#ifndef TERND_INLINE
#define TERND_INLINE __attribute__((always_inline)) inline
#define TERND_UNROLL _Pragma("GCC unroll 32")

// Keeps a running sum in a register, in the order written. Left alone, the compiler regroups
// unrolled integer sums into trees that spill.
#ifdef __aarch64__
#define TERND_PIN(sum) asm volatile("" : "+w"(sum))
#else
#define TERND_PIN(sum) asm volatile("" : "+v"(sum))
#endif
#endif

#define TERND_NO_UNROLL _Pragma("GCC unroll 1")

namespace ternd::cpu::TERND_ISA {
namespace {

TERND_INLINE int32_t load_word(const void* bytes) {
  int32_t word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

}  // namespace
}  // namespace ternd::cpu::TERND_ISA
