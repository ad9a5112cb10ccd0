#include "kernels/reference/elementwise.h"
#include "kernels/cpu/avx2/kernels.h"
#include "kernels/cpu/avx2/vector.h"

namespace ternd::cpu::avx2 {
namespace {

TERND_INLINE __m256 times_sigmoid(__m256 value, __m256 x) {
  const __m256 decayed = exponential(_mm256_sub_ps(_mm256_setzero_ps(), x));
  return _mm256_div_ps(value, _mm256_add_ps(_mm256_set1_ps(1), decayed));
}

// The butterflies of strides 1, 2 and 4. Each adds a lane's partner to the lane or its negative.
TERND_INLINE __m256 transform_lanes(__m256 x) {
  x = _mm256_fmadd_ps(x, _mm256_setr_ps(1, -1, 1, -1, 1, -1, 1, -1), _mm256_permute_ps(x, 0xb1));
  x = _mm256_fmadd_ps(x, _mm256_setr_ps(1, 1, -1, -1, 1, 1, -1, -1), _mm256_permute_ps(x, 0x4e));
  return _mm256_fmadd_ps(x, _mm256_setr_ps(1, 1, 1, 1, -1, -1, -1, -1),
                         _mm256_permute2f128_ps(x, x, 1));
}

void transform_block(float* values, int block, __m256 scale) {
  for (int k = 0; k < block; k += kLanes) {
    _mm256_storeu_ps(values + k, transform_lanes(_mm256_loadu_ps(values + k)));
  }
  for (int stride = kLanes; stride < block; stride *= 2) {
    for (float* low = values; low < values + block; low += 2 * stride) {
      for (int k = 0; k < stride; k += kLanes) {
        const __m256 a = _mm256_loadu_ps(low + k);
        const __m256 b = _mm256_loadu_ps(low + stride + k);
        _mm256_storeu_ps(low + k, _mm256_add_ps(a, b));
        _mm256_storeu_ps(low + stride + k, _mm256_sub_ps(a, b));
      }
    }
  }
  for (int k = 0; k < block; k += kLanes) {
    _mm256_storeu_ps(values + k, _mm256_mul_ps(_mm256_loadu_ps(values + k), scale));
  }
}

}  // namespace

void gate_with_silu(float* gate, const float* up, int count) {
  for (int k = 0; k < count; k += kLanes) {
    const __m256 x = _mm256_loadu_ps(gate + k);
    _mm256_storeu_ps(gate + k, _mm256_mul_ps(times_sigmoid(x, x), _mm256_loadu_ps(up + k)));
  }
}

void gate_with_sigmoid(float* values, const float* gates, int count) {
  for (int k = 0; k < count; k += kLanes) {
    _mm256_storeu_ps(values + k,
                     times_sigmoid(_mm256_loadu_ps(values + k), _mm256_loadu_ps(gates + k)));
  }
}

float quantize(const float* values, int count, int8_t* integers) {
  return quantize_group(values, count, integers);
}

void hadamard(float* values, int count, int block) {
  if (block < kLanes) return reference::hadamard(values, count, block);
  const __m256 root = _mm256_sqrt_ps(_mm256_set1_ps(static_cast<float>(block)));
  const __m256 scale = _mm256_div_ps(_mm256_set1_ps(1), root);
  for (int first = 0; first < count; first += block) transform_block(values + first, block, scale);
}

}  // namespace ternd::cpu::avx2
