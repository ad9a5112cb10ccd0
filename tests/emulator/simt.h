#pragma once

#include <math.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "tests/emulator/thread.h"

// What nvcc gives every .cu file without being asked, as far as the kernels use it.

// The tags show in the symbol table, where the emulator looks for them.
#define __global__ __attribute__((abi_tag("kernel")))
#define __shared__ static __attribute__((abi_tag("shared")))
#define __grid_constant__

// The one attribute that takes a number to where the emulator can read it: that many NOPs precede
// the function.
#define __launch_bounds__(...) TERND_NOPS(__VA_ARGS__, )
#ifdef __clang__
#define TERND_NOPS(...)
#else
#define TERND_NOPS(count, ...) __attribute__((patchable_function_entry((count), (count))))
#endif

#define TERND_VECTORS(name, T)                               \
  struct alignas(2 * sizeof(T)) name##2 {                    \
    T x, y;                                                  \
  };                                                         \
  struct alignas(4 * sizeof(T)) name##4 {                    \
    T x, y, z, w;                                            \
  };                                                         \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TERND_VECTORS(int, int32_t)
TERND_VECTORS(uint, uint32_t)
TERND_VECTORS(float, float)
#undef TERND_VECTORS

namespace ternd::emulator {

struct Shuffle {
  uint64_t value;
  uint64_t result;
  int source;
};

void complete_shuffle(void* const* operands, uint32_t lanes);
uint32_t ballot(uint32_t lanes, bool vote);

inline int own_lane() { return static_cast<int>(threadIdx.x % kLanes); }

template <typename T>
T shuffle(uint32_t lanes, T value, int source) {
  static_assert(std::is_arithmetic_v<T>);
  Shuffle operands{0, 0, source};
  std::memcpy(&operands.value, &value, sizeof(T));
  meet(lanes, complete_shuffle, &operands);
  std::memcpy(&value, &operands.result, sizeof(T));
  return value;
}

// Threads take turns, so this is atomic.
template <typename T, typename Change>
__attribute__((no_sanitize("thread"))) T update(T* address, T operand, Change change) {
  static_assert(std::is_integral_v<T>, "sums of floats would depend on the order of the threads");
  observe_access(own_lane(), address, sizeof(T), Access::kAtomic);
  const T old = *address;
  *address = change(old, operand);
  return old;
}

// As the hardware converts: NaN gives 0, and what is too large gives the nearest limit.
inline int saturated(float whole) {
  if (whole != whole) return 0;
  return whole >= 0x1p31F ? INT32_MAX : whole <= -0x1p31F ? INT32_MIN : static_cast<int>(whole);
}

}  // namespace ternd::emulator

inline void __syncthreads(int line = __builtin_LINE()) {
  ternd::emulator::block_barrier(false, line);
}
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) {
  return ternd::emulator::block_barrier(vote != 0, line);
}
inline void __syncwarp(unsigned lanes = ternd::emulator::kWholeWarp) {
  ternd::emulator::warp_barrier(lanes);
}
inline void __threadfence() {}

template <typename T>
T __shfl_sync(unsigned lanes, T value, int source, int width = 32) {
  const int first = ternd::emulator::own_lane() & -width;
  return ternd::emulator::shuffle(lanes, value, first + (source & (width - 1)));
}

template <typename T>
T __shfl_xor_sync(unsigned lanes, T value, int flipped, int width = 32) {
  const int lane = ternd::emulator::own_lane();
  const int source = lane ^ (flipped & 31);
  return ternd::emulator::shuffle(lanes, value, source > (lane | (width - 1)) ? lane : source);
}

template <typename T>
T __shfl_up_sync(unsigned lanes, T value, unsigned distance, int width = 32) {
  const int lane = ternd::emulator::own_lane();
  const int source = lane - static_cast<int>(distance & 31);
  return ternd::emulator::shuffle(lanes, value, source < (lane & -width) ? lane : source);
}

template <typename T>
T __shfl_down_sync(unsigned lanes, T value, unsigned distance, int width = 32) {
  const int lane = ternd::emulator::own_lane();
  const int source = lane + static_cast<int>(distance & 31);
  return ternd::emulator::shuffle(lanes, value, source > (lane | (width - 1)) ? lane : source);
}

inline unsigned __ballot_sync(unsigned lanes, int vote) {
  return ternd::emulator::ballot(lanes, vote != 0);
}
inline int __any_sync(unsigned lanes, int vote) { return __ballot_sync(lanes, vote) != 0; }

#define TERND_ATOMIC(name, result)                                                     \
  template <typename T>                                                                \
  T name(T* address, std::type_identity_t<T> operand) {                                \
    return ternd::emulator::update(address, operand, [](T a, T b) { return result; }); \
  }
TERND_ATOMIC(atomicAdd, a + b)
TERND_ATOMIC(atomicAnd, a& b)
TERND_ATOMIC(atomicMax, a < b ? b : a)
TERND_ATOMIC(atomicOr, a | b)
#undef TERND_ATOMIC

template <typename T>
T __ldg(const T* address) {
  return *address;
}
template <typename T>
T __ldcg(const T* address) {
  return *address;
}

template <typename T>
requires std::is_integral_v<T> T min(T a, T b) { return b < a ? b : a; }
template <typename T>
requires std::is_integral_v<T> T max(T a, T b) { return a < b ? b : a; }

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return static_cast<unsigned>((uint64_t{high} << 32 | low) >> (shift & 31));
}

inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline int __float2int_rn(float x) { return ternd::emulator::saturated(nearbyintf(x)); }
inline void sincospif(float x, float* sine, float* cosine) {
  *sine = static_cast<float>(sin(M_PI * x));
  *cosine = static_cast<float>(cos(M_PI * x));
}
