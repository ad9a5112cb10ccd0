#pragma once

#include "kernels/half.h"
#include "tests/emulator/simt.h"

// Models of the instructions that kernels/cuda/device.cuh wraps and describes.
namespace ternd::emulator {

// One lane's registers. A smaller shape uses the first of each.
template <typename Sum>
struct Fragments {
  uint32_t a[4];
  uint32_t b[2];
  Sum c[4];
};

// c += a * b, where `a` has kRows rows and each lane has kSteps registers of `b`.
template <typename Sum, int kRows, int kSteps, bool kIsBfloat = false>
void complete_mma(void* const* operands, uint32_t lanes);

struct MatrixLoad {
  const void* row;
  uint32_t registers[4];
};

template <bool kTransposed>
void complete_matrix_load(void* const* operands, uint32_t lanes);

template <int kRows, int kSteps, bool kIsBfloat = false, typename Sum>
void mma(Sum* c, Fragments<Sum> fragments) {
  for (int r = 0; r < kRows / 4; ++r) fragments.c[r] = c[r];
  meet(kWholeWarp, complete_mma<Sum, kRows, kSteps, kIsBfloat>, &fragments);
  for (int r = 0; r < kRows / 4; ++r) c[r] = fragments.c[r];
}

}  // namespace ternd::emulator

namespace ternd::cuda::ptx {

inline constexpr bool kIsAmpere = TERND_EMULATE_CUDA >= 80;

template <typename Parameters>
const void* entry_point(void (*kernel)(Parameters)) {
  const auto invoke = [](const void* function, const void* parameters) {
    const auto typed = reinterpret_cast<void (*)(Parameters)>(const_cast<void*>(function));
    typed(*static_cast<const Parameters*>(parameters));
  };
  emulator::register_kernel(reinterpret_cast<const void*>(kernel), invoke, sizeof(Parameters));
  return reinterpret_cast<const void*>(kernel);
}

using emulator::await_earlier_launch;
using emulator::dynamic_shared;
using emulator::nanoseconds;

inline void release_next_launch() {}

inline uint4 load_streaming(const uint4* from) { return *from; }

// It reads, so that a stray address shows.
inline void prefetch_to_l2(const void* from) { (void)*static_cast<const volatile char*>(from); }

inline uint32_t permute_bytes(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t source = uint64_t{high} << 32 | low;
  const auto pick = [=](int place) {
    const uint32_t nibble = selector >> 4 * place;
    const auto byte = static_cast<int8_t>(source >> 8 * (nibble & 7));
    return uint32_t{static_cast<uint8_t>((nibble & 8) != 0 ? byte >> 7 : byte)} << 8 * place;
  };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

template <bool kUnsignedA = false>
int32_t dp4a(uint32_t a, uint32_t b, int32_t sum) {
  using A = std::conditional_t<kUnsignedA, uint8_t, int8_t>;
  const auto product = [=](int shift) {
    return static_cast<A>(a >> shift) * static_cast<int8_t>(b >> shift);
  };
  return static_cast<int32_t>(static_cast<uint32_t>(sum) + product(0) + product(8) + product(16) +
                              product(24));
}

inline float from_half(Half half) { return half_to_float(half); }
inline Half to_half(float value) { return float_to_half(value); }

uint32_t fma_halves(uint32_t a, uint32_t b, uint32_t c);

inline float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

template <bool kTransposed = false>
void load_matrices(uint32_t (&m)[4], const void* row) {
  emulator::MatrixLoad load{row, {}};
  emulator::meet(emulator::kWholeWarp, emulator::complete_matrix_load<kTransposed>, &load);
  for (int r = 0; r < 4; ++r) m[r] = load.registers[r];
}

inline void load_matrices(uint32_t (&m)[2], const void* row) {
  uint32_t all[4];
  load_matrices(all, row);
  m[0] = all[0];
  m[1] = all[1];
}

inline void mma_8x8x16(int32_t& c0, int32_t& c1, uint32_t a, uint32_t b) {
  int32_t c[] = {c0, c1};
  emulator::mma<8, 1>(c, {{a}, {b}});
  c0 = c[0];
  c1 = c[1];
}

inline void mma_16x8x8(float (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  emulator::mma<16, 1>(c, {{a0, a1}, {b}});
}

inline void need_ampere() {
  if (!kIsAmpere) emulator::fail("an instruction that sm_75 lacks");
}

inline void mma_16x8x16(int32_t (&c)[4], uint32_t a0, uint32_t a1, uint32_t b) {
  need_ampere();
  emulator::mma<16, 1>(c, {{a0, a1}, {b}});
}

inline void mma_16x8x32(int32_t (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  need_ampere();
  emulator::mma<16, 2>(c, {{a[0], a[1], a[2], a[3]}, {b0, b1}});
}

inline void mma_16x8x16(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  need_ampere();
  emulator::mma<16, 2>(c, {{a[0], a[1], a[2], a[3]}, {b0, b1}});
}

inline void mma_bfloats(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  need_ampere();
  emulator::mma<16, 2, true>(c, {{a[0], a[1], a[2], a[3]}, {b0, b1}});
}

inline void copy_async(uint4* to, const uint4* from) {
  need_ampere();
  emulator::start_copy(to, from);
}

inline void commit_group() { emulator::commit_copies(); }

template <int kPending>
void wait_group() {
  emulator::await_copies(kPending);
}

}  // namespace ternd::cuda::ptx
