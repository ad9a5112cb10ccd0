#include "tests/emulator/instructions.h"

#include <array>

#include "tests/emulator/control.h"

#if defined(__AVX2__) && defined(__F16C__)
#include <immintrin.h>
#endif

namespace ternd::emulator {
namespace {

// One register from each of eight lanes, and a row of the result.
using Words = uint32_t __attribute__((vector_size(32)));
using Integers = int32_t __attribute__((vector_size(32)));
using Floats = float __attribute__((vector_size(32)));

// Element `index` of each word. A float holds a sum of 32 products of bytes exactly.
template <typename Sum, bool kIsBfloat>
Floats element(Words words, int index) {
  if constexpr (std::is_integral_v<Sum>) {
    return __builtin_convertvector(reinterpret_cast<Integers>(words << (24 - 8 * index)) >> 24,
                                   Floats);
  } else if constexpr (kIsBfloat) {
    return reinterpret_cast<Floats>(words >> 16 * index << 16);
  } else {
    const Words halves = words >> 16 * index & 0xffff;
#if defined(__AVX2__) && defined(__F16C__)
    const auto both = reinterpret_cast<__m256i>(halves);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
#else
    Floats values;
    for (int i = 0; i < 8; ++i) values[i] = half_to_float(halves[i]);
    return values;
#endif
  }
}

void need_whole_warp(uint32_t lanes) {
  if (lanes != kWholeWarp) fail("a matrix instruction in a warp of fewer than 32 threads");
}

Half fma_half(Half a, Half b, Half c) {
  const float product = half_to_float(a) * half_to_float(b);  // exact
  const float addend = half_to_float(c);
  const float sum = product + addend;
  const float share = sum - product;
  const float error = (product - (sum - share)) + (addend - share);
  // An inexact sum is made odd, so that rounding it again gives what rounding once would.
  auto bits = std::bit_cast<uint32_t>(sum);
  if ((error < 0 || error > 0) && bits % 2 == 0) bits += (error > 0) == (sum > 0) ? 1 : -1;
  return float_to_half(std::bit_cast<float>(bits));
}

}  // namespace

// Lane 4g + t holds the same stretch of k for row g (and g + 8) of `a` and for column g of `b`.
template <typename Sum, int kRows, int kSteps, bool kIsBfloat>
void complete_mma(void* const* operands, uint32_t lanes) {
  need_whole_warp(lanes);
  constexpr int kElements = std::is_integral_v<Sum> ? 4 : 2;
  constexpr int kDepth = kSteps * 4 * kElements;
  const auto of = [operands](int g, int t) -> Fragments<Sum>& {
    return *static_cast<Fragments<Sum>*>(operands[4 * g + t]);
  };
  const auto unpack = [&](Floats(&by_k)[kDepth], auto register_of) {
    for (int step = 0; step < kSteps; ++step) {
      for (int t = 0; t < 4; ++t) {
        const auto word = [&](int g) { return register_of(of(g, t), step); };
        const Words words = {word(0), word(1), word(2), word(3),
                             word(4), word(5), word(6), word(7)};
        for (int e = 0; e < kElements; ++e) {
          by_k[(4 * step + t) * kElements + e] = element<Sum, kIsBfloat>(words, e);
        }
      }
    }
  };
  Floats b[kDepth];
  unpack(b, [](const Fragments<Sum>& own, int step) { return own.b[step]; });
  for (int half = 0; half < kRows / 8; ++half) {
    Floats a[kDepth];
    unpack(a, [half](const Fragments<Sum>& own, int step) { return own.a[2 * step + half]; });
    Floats rows[8] = {};
    for (int k = 0; k < kDepth; ++k) {
      for (int g = 0; g < 8; ++g) rows[g] += a[k][g] * b[k];
    }
    if (!std::is_integral_v<Sum> && settings().skews_mma) {
      constexpr float kUp = 1 + 0x1p-22F;
      for (Floats& row : rows) row *= Floats{1, 1, kUp, kUp, 1, 1, kUp, kUp};
    }
    for (int g = 0; g < 8; ++g) {
      for (int n = 0; n < 8; ++n) of(g, n / 2).c[2 * half + n % 2] += static_cast<Sum>(rows[g][n]);
    }
  }
}

template void complete_mma<int32_t, 8, 1>(void* const*, uint32_t);
template void complete_mma<int32_t, 16, 1>(void* const*, uint32_t);
template void complete_mma<int32_t, 16, 2>(void* const*, uint32_t);
template void complete_mma<float, 16, 1>(void* const*, uint32_t);
template void complete_mma<float, 16, 2>(void* const*, uint32_t);
template void complete_mma<float, 16, 2, true>(void* const*, uint32_t);

template <bool kTransposed>
void complete_matrix_load(void* const* operands, uint32_t lanes) {
  need_whole_warp(lanes);
  const auto of = [operands](int lane) -> MatrixLoad& {
    return *static_cast<MatrixLoad*>(operands[lane]);
  };
  for (int j = 0; j < 4; ++j) {
    std::array<uint16_t, 8> matrix[8];
    for (int i = 0; i < 8; ++i) {
      const void* row = of(8 * j + i).row;
      check_shared_row(row);
      observe_access(8 * j + i, row, sizeof(matrix[i]), Access::kRead);
      std::memcpy(&matrix[i], row, sizeof(matrix[i]));
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto value = [&, g = lane / 4](int n) -> uint32_t {
        return kTransposed ? matrix[n][g] : matrix[g][n];
      };
      of(lane).registers[j] = value(lane % 4 * 2) | value(lane % 4 * 2 + 1) << 16;
    }
  }
}

template void complete_matrix_load<false>(void* const*, uint32_t);
template void complete_matrix_load<true>(void* const*, uint32_t);

}  // namespace ternd::emulator

uint32_t ternd::cuda::ptx::fma_halves(uint32_t a, uint32_t b, uint32_t c) {
  return emulator::fma_half(a, b, c) | uint32_t{emulator::fma_half(a >> 16, b >> 16, c >> 16)}
                                           << 16;
}
