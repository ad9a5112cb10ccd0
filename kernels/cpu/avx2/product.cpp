#include <type_traits>

#include "kernels/cpu/avx2/float_product.h"
#include "kernels/cpu/avx2/integer_product.h"
#include "kernels/cpu/avx2/kernels.h"
#include "kernels/cpu/for_weight_type.h"
#include "kernels/cpu/panel_layout.h"

namespace ternd::cpu::avx2 {
namespace {

template <WeightType kType>
struct Avx2Matrix {
  using Product = std::conditional_t<weight_format(kType).is_quantized(), IntegerProduct<kType>,
                                     FloatProduct<kType>>;

  static MatrixKernels table() {
    MatrixKernels kernels = interleaved_layout(kType);
    kernels.activation_bytes = Product::activation_bytes;
    kernels.prepare = Product::prepare;
    kernels.multiply = Product::multiply;
    return kernels;
  }
};

}  // namespace

MatrixKernels matrix_kernels(WeightType type) { return for_weight_type<Avx2Matrix>(type); }

void gate_with_silu(float* gate, const float* up, int count) {
  for (int k = 0; k < count; k += kLanes) {
    const __m256 x = _mm256_loadu_ps(gate + k);
    const __m256 divisor =
        _mm256_add_ps(_mm256_set1_ps(1), exponential(_mm256_sub_ps(_mm256_setzero_ps(), x)));
    _mm256_storeu_ps(gate + k, _mm256_mul_ps(_mm256_div_ps(x, divisor), _mm256_loadu_ps(up + k)));
  }
}

}  // namespace ternd::cpu::avx2
